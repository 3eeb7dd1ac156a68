fleet_library(fleet_data
  SOURCES
    check_batch.cpp
    cifar10.cpp
    data_loader.cpp
    fake_dataset.cpp
    idx.cpp
    image_dataset.cpp
    input_file.cpp
    line_reader.cpp
    pipe_command.cpp
    safetensors.cpp
  PUBLIC fleet_base
  PRIVATE ZLIB::ZLIB nlohmann_json::nlohmann_json)

# Pixels become floats and text becomes numbers at every step.
target_compile_options(fleet_data PRIVATE -O3)
