add_executable(fleet-translate main.cpp)
target_link_libraries(fleet-translate PRIVATE fleet_internal fleet fleet_passes fleet_runtime)
