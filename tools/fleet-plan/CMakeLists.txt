add_executable(fleet-plan main.cpp measure.cpp page.cpp)
target_link_libraries(fleet-plan PRIVATE fleet_internal fleet_cluster_proto fleet_compiling
                                         nlohmann_json::nlohmann_json)
