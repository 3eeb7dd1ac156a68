add_subdirectory(fleetrun)
