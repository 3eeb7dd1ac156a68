fleet_library(fleet_cpu
  OPTIMIZED along_axis.cpp attention.cpp indices.cpp launch.cpp nan_check.cpp
            packed_convolution.cpp packed_product.cpp sparse_product.cpp
  PUBLIC fleet_communication fleet_profile
  PRIVATE fleet_x86 fleet::LLVM OpenMP::OpenMP_CXX ${DNNL_LIBRARY})
# Attention's loops of exponentials and sums must become vectors.
set_property(SOURCE attention.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-trapping-math)
