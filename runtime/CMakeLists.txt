fleet_library(fleet_base SOURCES tensor.cpp scope.cpp files.cpp)
target_include_directories(fleet_base PUBLIC include)

add_subdirectory(data)
add_subdirectory(distributed)
