# From flags to a program and its plan, for fleet-check too.
fleet_library(fleet_compiling SOURCES compile.cpp flags.cpp program.cpp settings.cpp
              PUBLIC fleet_models fleet_passes fleet_training)

add_executable(fleet-train main.cpp)
target_link_libraries(fleet-train PRIVATE fleet_internal fleet_compiling)
