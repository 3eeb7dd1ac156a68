find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(runtime/data)
add_subdirectory(runtime/distributed)
add_subdirectory(cuda)
add_subdirectory(frontends)
add_subdirectory(lit)
add_subdirectory(tools)
