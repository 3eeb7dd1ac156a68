// The few kernels that the runtime itself needs. Every argument has eight bytes.

#include <cuda_fp16.h>

namespace {

__device__ long threadInGrid() { return static_cast<long>(blockIdx.x) * blockDim.x + threadIdx.x; }

}  // namespace

extern "C" {

__global__ void set_condition(cudaGraphConditionalHandle branch, const bool *condition) {
  if (threadInGrid() == 0) cudaGraphSetConditional(branch, *condition);
}

__global__ void narrow(const float *from, __half *to, long count) {
  if (const long i = threadInGrid(); i < count) to[i] = __float2half_rn(from[i]);
}

__global__ void widen(const __half *from, float *to, long count) {
  if (const long i = threadInGrid(); i < count) to[i] = __half2float(from[i]);
}
}
