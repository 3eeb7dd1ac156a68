find_library(CSV_LIBRARY csv REQUIRED)
pkg_check_modules(EXIF REQUIRED IMPORTED_TARGET libexif)

# Pixels become floats and text becomes numbers at every step.
if(NOT FLEET_FUZZ)
  add_compile_options(-O3)
endif()
link_libraries(absl::strings nlohmann_json::nlohmann_json PkgConfig::XXHASH Threads::Threads)

fleet_library(fleet_data_files FOLDER files PUBLIC fleet_base PRIVATE ZLIB::ZLIB ${CSV_LIBRARY})
fleet_library(fleet_data_batches FOLDER batches PUBLIC fleet_data_files)
fleet_library(fleet_data_tabular FOLDER tabular PUBLIC fleet_data_batches PRIVATE fleet_cluster)
fleet_library(fleet_data_text FOLDER text PUBLIC fleet_data_batches PRIVATE PkgConfig::UTF8PROC)
fleet_library(fleet_data_images FOLDER images
  PUBLIC fleet_data_text PRIVATE PkgConfig::IMAGES PkgConfig::EXIF)
fleet_library(fleet_data_metrics FOLDER metrics PUBLIC fleet_base)
fleet_library(fleet_data PUBLIC fleet_data_images fleet_data_metrics fleet_data_tabular)

# Only a program that shuffles among trainers links this, and fleet_distributed with it.
set_source_files_properties(tabular/rows_shuffle.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
