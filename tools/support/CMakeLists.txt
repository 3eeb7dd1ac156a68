# The command line alone, for fleet-exec, which links no compiler.
fleet_library(fleet_command SOURCES command.cpp PUBLIC fleet_runtime PRIVATE CLI11::CLI11)
# From flags to a program and its plan.
fleet_library(fleet_program_flags SOURCES compiling.cpp flags.cpp program.cpp settings.cpp
              PUBLIC fleet_command fleet_models fleet_passes)
