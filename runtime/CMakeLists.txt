fleet_library(fleet_base SOURCES files.cpp scope.cpp storage.cpp tensor.cpp)
target_include_directories(fleet_base PUBLIC include)

add_subdirectory(data)
add_subdirectory(distributed)

fleet_proto_library(fleet_plan_proto plan/plan.proto)
fleet_library(fleet_kernel SOURCES cpu/kernel.cpp PRIVATE fleet_base fleet::LLVM ${CMAKE_DL_LIBS})

fleet_library(fleet_runtime
  SOURCES cpu/executable.cpp cpu/indices.cpp cpu/launch.cpp cpu/onednn.cpp cpu/thread_team.cpp
          cpu/threads.cpp
          executor/all_reduce.cpp executor/arena.cpp executor/binding.cpp executor/communication.cpp
          executor/devices.cpp executor/executable.cpp executor/replicas.cpp executor/session.cpp
          plan/plan_file.cpp
  PUBLIC fleet_base fleet_distributed fleet_gpu_count fleet_plan_proto
  PRIVATE fleet_kernel fleet::LLVM OpenMP::OpenMP_CXX ${DNNL_LIBRARY})
add_subdirectory(cuda)
set_source_files_properties(cpu/indices.cpp cpu/launch.cpp PROPERTIES COMPILE_OPTIONS -O3)
