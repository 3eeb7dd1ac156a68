add_executable(fleet-plan main.cpp)
target_link_libraries(fleet-plan
  PRIVATE fleet_internal fleet_planner_measure fleet_planner_page fleet_program_flags)
