add_executable(fleet-check blame.cpp compare.cpp main.cpp rehearsal.cpp)
target_link_libraries(fleet-check PRIVATE fleet_internal fleet_compiling)
# Plugins use its dialect.
set_target_properties(fleet-check PROPERTIES ENABLE_EXPORTS ON)
