add_executable(fleetrun echo.cpp job.cpp main.cpp processes.cpp supervisor.cpp)
target_link_libraries(fleetrun PRIVATE fleet_internal fleet_roles CLI11::CLI11 Threads::Threads)
