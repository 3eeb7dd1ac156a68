add_executable(fleet-exec main.cpp)
target_link_libraries(fleet-exec PRIVATE fleet_internal fleet_command)
