fleet_library(fleet_base SOURCES tensor.cpp scope.cpp files.cpp)
target_include_directories(fleet_base PUBLIC include)

add_subdirectory(data)
add_subdirectory(distributed)

fleet_proto_library(fleet_plan_proto plan/plan.proto)
fleet_library(fleet_kernel SOURCES cpu/kernel.cpp PRIVATE fleet_base fleet::LLVM ${CMAKE_DL_LIBS})
