# The reader of the files needs no MLIR, so it can be fuzzed. The rest is part of fleet.
fleet_proto_library(fleet_paddle_proto program.proto)
fleet_library(fleet_paddle_files
  SOURCES blocks.cpp counterparts.cpp json_program.cpp model_files.cpp
  PUBLIC fleet_base fleet_paddle_proto
  PRIVATE nlohmann_json::nlohmann_json)
