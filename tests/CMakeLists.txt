find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(runtime/data)
add_subdirectory(runtime/distributed)
