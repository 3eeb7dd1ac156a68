add_executable(fleet-opt main.cpp)
target_link_libraries(fleet-opt PRIVATE fleet_internal fleet_passes)
# Plugins use its dialect.
set_target_properties(fleet-opt PROPERTIES ENABLE_EXPORTS ON)
