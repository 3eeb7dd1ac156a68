fleet_library(fleet_data
  SOURCES
    auc.cpp
    check_batch.cpp
    cifar10.cpp
    criteo.cpp
    data_lines.cpp
    data_loader.cpp
    fake_dataset.cpp
    idx.cpp
    image_dataset.cpp
    input_file.cpp
    line_reader.cpp
    multi_slot.cpp
    ngrams.cpp
    npy.cpp
    pipe_command.cpp
    record_layout.cpp
    row_parser.cpp
    rows.cpp
    rows_shuffle.cpp
    safetensors.cpp
    slot_value.cpp
    text_fields.cpp
    text_reader.cpp
    tree.cpp
    tree_builder.cpp
  PUBLIC fleet_base
  PRIVATE ZLIB::ZLIB nlohmann_json::nlohmann_json)

# Pixels become floats and text becomes numbers at every step.
target_compile_options(fleet_data PRIVATE -O3)
