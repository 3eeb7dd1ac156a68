# Stand-ins for NVIDIA's libraries. With their folder in LD_LIBRARY_PATH, GPU plans run on the CPU.

# fleet_standin(TARGET NAME VERSION patterns...) builds libNAME.so.VERSION.
function(fleet_standin target name version)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(${target} SHARED ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)  # The types' handlers share names.
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name}
    SUFFIX .so.${version}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/standins)
  target_link_libraries(${target} PRIVATE fleet::cuda_headers fleet_internal)
  target_compile_options(${target} PRIVATE -O2 -fno-semantic-interposition)
endfunction()

fleet_standin(standin_cuda cuda 1 driver*.cpp graph.cpp memory.cpp ptx_*.cpp races.cpp streams.cpp)
fleet_standin(standin_cublas cublasLt 13 cublas*.cpp)
fleet_standin(standin_cudnn cudnn 9 cudnn*.cpp)
fleet_standin(standin_nccl nccl 2 nccl*.cpp)
foreach(target standin_cublas standin_cudnn standin_nccl)
  target_link_libraries(${target} PRIVATE standin_cuda)
endforeach()

fleet_test(standin_test SOURCES standin_test.cpp LIBRARIES standin_cuda fleet::cuda_headers)
# An RPATH finds the stand-in even where LD_LIBRARY_PATH names the real driver.
target_link_options(standin_test PRIVATE LINKER:--disable-new-dtags)
