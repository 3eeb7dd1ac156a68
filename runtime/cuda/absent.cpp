// The back end of a build without CUDA.

#include "runtime/base/fail.h"
#include "runtime/cuda/back_end.h"

namespace fleet::runtime::cuda {
namespace {

[[noreturn]] void refuse() {
  fail("cannot use a GPU: this Fleet was built without CUDA 13, cuDNN and NCCL; use the CPU");
}

}  // namespace

std::shared_ptr<Gpu> openGpu(int /*id*/) { refuse(); }

// NOLINTNEXTLINE(performance-unnecessary-value-param)
std::unique_ptr<Executable> load(std::shared_ptr<Gpu>, plan::Function, Scope) { refuse(); }

}  // namespace fleet::runtime::cuda
