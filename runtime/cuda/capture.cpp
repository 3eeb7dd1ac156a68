#include "runtime/cuda/capture.h"

namespace fleet::runtime::cuda {

GraphCapture::GraphCapture(const Gpu &gpu) : gpu_(gpu) {
  check(driver().cuGraphCreate(&root_, 0), kCapturing);
}

GraphCapture::~GraphCapture() {
  if (root_ != nullptr) driver().cuGraphDestroy(root_);
}

void GraphCapture::capture(CUgraph graph, CUstream stream, const std::function<void()> &enqueue) {
  // The capture is relaxed, because a library may load its code when it is first called.
  check(driver().cuStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0,
                                             CU_STREAM_CAPTURE_MODE_RELAXED),
        kCapturing);
  try {
    enqueue();
  } catch (...) {
    endCapture(stream);
    throw;
  }
  check(endCapture(stream), kCapturing);
}

CUresult GraphCapture::endCapture(CUstream stream) {
  CUgraph captured = nullptr;
  const CUresult status = driver().cuStreamEndCapture(stream, &captured);
  // The driver destroys the graph of a failed capture, even a body. Destroying the root would then
  // free that graph again.
  if (status != CUDA_SUCCESS) root_ = nullptr;
  return status;
}

GraphExecutable GraphCapture::instantiate() const {
  CUgraphExec executable = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&executable, root_, 0), "prepare a captured step");
  return gpu_.own(executable, driver().cuGraphExecDestroy);
}

}  // namespace fleet::runtime::cuda
