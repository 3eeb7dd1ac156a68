find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(runtime)
add_subdirectory(benchmarks)
add_subdirectory(cuda)
add_subdirectory(executor)
add_subdirectory(frontends)
add_subdirectory(fuzz)
add_subdirectory(lit)
add_subdirectory(tools)

# tests/long builds this outside the tree. Here it is only compiled, for the linter.
add_library(outside_project OBJECT long/project/mnist.cpp)
target_link_libraries(outside_project PRIVATE fleet::fleet fleet::models)
