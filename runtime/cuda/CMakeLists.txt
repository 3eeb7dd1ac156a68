# fleet_gpu_count finds the GPUs, for fleetrun too.

if(NOT FLEET_HAS_CUDA)
  fleet_library(fleet_gpu_count SOURCES absent_count.cpp gpus.cpp PRIVATE fleet_roles)
  fleet_library(fleet_cuda SOURCES absent.cpp schedule.cpp PUBLIC fleet_cpu fleet_gpu_count)
  return()
endif()

fleet_library(fleet_gpu_count
  SOURCES gpus.cpp libraries.cpp
  PRIVATE fleet_roles fleet::cuda_headers ${CMAKE_DL_LIBS})

set(ptx ${PROJECT_BINARY_DIR}/generated/runtime/cuda/kernels.ptx)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated/runtime/cuda)
add_custom_command(
  OUTPUT ${ptx}.inc
  BYPRODUCTS ${ptx}
  COMMAND ${FLEET_NVCC} -ptx -arch=sm_80 -std=c++20 --expt-relaxed-constexpr -I${PROJECT_SOURCE_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu -o ${ptx}
  COMMAND ${cuda_bin}/bin2c --const --static --padd 0 --name kBuiltinPtx ${ptx} > ${ptx}.inc
  DEPENDS kernels.cu along_axis.cuh attention.cuh ../base/random.h ../core/attention.h
          ../core/cumulation.h ../kernels/convention.h ../kernels/runs.h
  VERBATIM)
add_custom_target(fleet_builtin_kernels DEPENDS ${ptx}.inc)

fleet_library(fleet_cuda
  SOURCES attention.cpp capture.cpp collectives.cpp convolution.cpp executable.cpp gpu.cpp graph.cpp
          indices.cpp launch.cpp matmul.cpp nccl_link.cpp schedule.cpp step_sequence.cpp
          stream_schedule.cpp
  PUBLIC fleet_cpu fleet_gpu_count
  PRIVATE fleet::cuda_headers fleet::LLVM)
add_dependencies(fleet_cuda fleet_builtin_kernels)

# A build without CUDA has these instead. Here they are listed only for the linter.
add_library(fleet_cuda_absent OBJECT EXCLUDE_FROM_ALL absent.cpp absent_count.cpp)
target_link_libraries(fleet_cuda_absent PRIVATE fleet_internal fleet_core)
set_target_properties(fleet_cuda_absent PROPERTIES UNITY_BUILD OFF)
