# Not a fleet_library: models see the public API alone.
add_library(fleet_models STATIC ctr.cpp mnist.cpp resnet.cpp tdm.cpp word2vec.cpp)
target_include_directories(fleet_models PUBLIC include)
# Programs and errors name the models' lines by their paths in the tree.
target_compile_options(fleet_models PRIVATE -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
target_link_libraries(fleet_models PUBLIC fleet::fleet)
