# CUDA is optional. Building needs only its headers and nvcc: the libraries are loaded on demand.

option(FLEET_CUDA "Build the GPU runtime, if CUDA 13, cuDNN and NCCL are installed" ON)

set(FLEET_HAS_CUDA OFF)
if(FLEET_CUDA)
  find_program(FLEET_NVCC nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
  cmake_path(GET FLEET_NVCC PARENT_PATH cuda_bin)
  find_program(FLEET_PTXAS ptxas HINTS ${cuda_bin})
  foreach(header cuda cublasLt cudnn nccl)
    find_path(FLEET_${header}_INCLUDE ${header}.h HINTS ${cuda_bin}/../include)
    list(APPEND cuda_includes ${FLEET_${header}_INCLUDE})
  endforeach()
  if(FLEET_NVCC AND NOT cuda_includes MATCHES "NOTFOUND")
    file(STRINGS ${FLEET_cuda_INCLUDE}/cuda.h FLEET_HAS_CUDA REGEX "^#define CUDA_VERSION 13")
  endif()
endif()

if(FLEET_HAS_CUDA)
  add_library(fleet::cuda_headers INTERFACE IMPORTED)
  target_include_directories(fleet::cuda_headers INTERFACE ${cuda_includes})
else()
  message(STATUS "Building without the GPU runtime")
endif()
