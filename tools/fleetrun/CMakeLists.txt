add_executable(fleetrun gpus.cpp job.cpp layout.cpp main.cpp processes.cpp supervisor.cpp
                        suspension.cpp tee.cpp)
target_link_libraries(fleetrun PRIVATE fleet_internal fleet_gpu_count fleet_roles CLI11::CLI11
                                       Threads::Threads)
