add_executable(fleet-check main.cpp)
target_link_libraries(fleet-check PRIVATE fleet_internal fleet_checker fleet_program_flags)
# Plugins use its dialect.
set_target_properties(fleet-check PROPERTIES ENABLE_EXPORTS ON)
