add_executable(fleet-train main.cpp)
target_link_libraries(fleet-train PRIVATE fleet_internal fleet_program_flags)
