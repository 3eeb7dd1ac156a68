# Not a fleet_library: models see the public API alone.
add_library(fleet_models STATIC mnist.cpp resnet.cpp)
target_include_directories(fleet_models PUBLIC include)
target_link_libraries(fleet_models PUBLIC fleet::fleet)
