add_executable(text-speed text_speed.cpp)
target_link_libraries(text-speed PRIVATE fleet_internal fleet_data)

add_executable(table-memory table_memory.cpp)
target_link_libraries(table-memory PRIVATE fleet::fleet)

add_executable(image-speed image_speed.cpp)
target_link_libraries(image-speed PRIVATE fleet_internal fleet_data PkgConfig::IMAGES)

add_executable(checkpoint-pause checkpoint_pause.cpp)
target_link_libraries(checkpoint-pause PRIVATE fleet::fleet)

add_executable(floor floor.cpp)
target_link_libraries(floor PRIVATE OpenMP::OpenMP_CXX ${DNNL_LIBRARY})
target_compile_options(floor PRIVATE -O3)
