#pragma once

// NVIDIA's libraries. Each is loaded when it is first needed, so Fleet starts without them.

#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
#include <nccl.h>

#include <string_view>

// clang-format off
#define FLEET_DRIVER_CALLS(X) \
  X(cuInit) X(cuGetErrorString) X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) \
  X(cuDeviceGetUuid) X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain) \
  X(cuDevicePrimaryCtxRelease) X(cuCtxSetCurrent) X(cuMemGetInfo) X(cuMemAlloc) X(cuMemFree) \
  X(cuMemHostAlloc) X(cuMemFreeHost) X(cuMemcpyAsync) X(cuMemsetD8Async) \
  X(cuStreamCreateWithPriority) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamWaitEvent) \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventSynchronize) \
  X(cuEventElapsedTime) X(cuModuleLoadDataEx) X(cuModuleUnload) X(cuModuleGetFunction) \
  X(cuLaunchKernel) X(cuGraphCreate) X(cuGraphDestroy) X(cuStreamBeginCaptureToGraph) \
  X(cuStreamEndCapture) X(cuStreamGetCaptureInfo) X(cuStreamUpdateCaptureDependencies) \
  X(cuGraphConditionalHandleCreate) X(cuGraphAddNode) X(cuGraphInstantiateWithFlags) \
  X(cuGraphLaunch) X(cuGraphExecDestroy)

#define FLEET_CUBLAS_CALLS(X) \
  X(cublasLtGetStatusString) X(cublasLtCreate) X(cublasLtDestroy) X(cublasLtMatmulDescInit_internal) \
  X(cublasLtMatmulDescSetAttribute) X(cublasLtMatrixLayoutInit_internal) \
  X(cublasLtMatrixLayoutSetAttribute) \
  X(cublasLtMatmulPreferenceInit_internal) X(cublasLtMatmulPreferenceSetAttribute) \
  X(cublasLtMatmulAlgoGetHeuristic) X(cublasLtMatmul)

#define FLEET_CUDNN_CALLS(X) \
  X(cudnnGetErrorString) X(cudnnGetLastErrorString) X(cudnnCreate) X(cudnnDestroy) X(cudnnSetStream) \
  X(cudnnBackendCreateDescriptor) X(cudnnBackendDestroyDescriptor) X(cudnnBackendSetAttribute) \
  X(cudnnBackendGetAttribute) X(cudnnBackendFinalize) X(cudnnBackendExecute)

#define FLEET_NCCL_CALLS(X) \
  X(ncclGetErrorString) X(ncclGetUniqueId) X(ncclCommInitRankConfig) X(ncclCommGetAsyncError) \
  X(ncclCommAbort) X(ncclGroupStart) X(ncclGroupEnd) X(ncclAllReduce) X(ncclBroadcast) \
  X(ncclAllGather) X(ncclReduceScatter) X(ncclGetLastError)
// clang-format on

namespace fleet::runtime::cuda {

// The headers rename some functions to their versions, and the members follow.
#define FLEET_DECLARE(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
struct Driver {
  FLEET_DRIVER_CALLS(FLEET_DECLARE)
};
struct Cublas {
  FLEET_CUBLAS_CALLS(FLEET_DECLARE)
};
struct Cudnn {
  FLEET_CUDNN_CALLS(FLEET_DECLARE)
};
struct Nccl {
  FLEET_NCCL_CALLS(FLEET_DECLARE)
};
#undef FLEET_DECLARE

// Each of these functions loads its library, and throws if the library is missing or too old.
[[nodiscard]] const Driver &driver();
[[nodiscard]] const Cublas &cublas();
[[nodiscard]] const Cudnn &cudnn();
[[nodiscard]] const Nccl &nccl();

// Each check() throws unless the call succeeded. In the message, `doing` follows "cannot".
void check(CUresult status, std::string_view doing);
void check(cublasStatus_t status, std::string_view doing);
void check(cudnnStatus_t status, std::string_view doing);
void check(ncclResult_t status, std::string_view doing);

}  // namespace fleet::runtime::cuda
