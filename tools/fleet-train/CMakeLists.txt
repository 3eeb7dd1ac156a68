add_executable(fleet-train compile.cpp flags.cpp main.cpp program.cpp settings.cpp)
target_link_libraries(fleet-train PRIVATE fleet_internal fleet_models fleet_passes fleet_training)
