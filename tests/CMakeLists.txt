find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(support)
add_subdirectory(benchmarks)
add_subdirectory(frontends)
add_subdirectory(fuzz)
add_subdirectory(lit)
add_subdirectory(passes)
add_subdirectory(runtime)

# tests/long builds this outside the tree. Here it is only compiled, for the linter.
add_library(outside_project OBJECT long/project/mnist.cpp)
target_link_libraries(outside_project PRIVATE fleet::fleet fleet::models)
