add_executable(fleet-opt main.cpp)
target_link_libraries(fleet-opt PRIVATE fleet_internal fleet_passes)
