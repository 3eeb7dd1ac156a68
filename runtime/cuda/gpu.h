#pragma once

// One GPU, and the handles of what lives on it.

#include <bit>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/cuda/libraries.h"

namespace fleet::runtime::cuda {

// Each handle keeps the context alive, and can be dropped on any thread.
using Memory = std::shared_ptr<std::byte>;
using Stream = std::shared_ptr<CUstream_st>;
using Event = std::shared_ptr<CUevent_st>;
using Kernel = std::shared_ptr<CUfunc_st>;

/// The alignment of operands and scratch memory that the libraries need for their fastest kernels.
constexpr std::size_t kAlignment = 256;

class ConvolutionPlan;

/// One GPU. All functions put their steps on its `compute` stream, which orders their uses of the
/// variables.
class Gpu {
 public:
  explicit Gpu(int id);

  /// Makes this GPU current on the calling thread, which all other methods need.
  void enter() const;

  /// Allocates GPU memory. If memory is short, the error names `what` needs it, and gives `advice`
  /// on how to need less.
  [[nodiscard]] Memory allocate(std::size_t bytes, std::string_view what,
                                std::string_view advice = {}) const;
  [[nodiscard]] std::size_t freeBytes() const;
  [[nodiscard]] Memory allocatePinned(std::size_t bytes) const;
  /// Copies `bytes` to new GPU memory. The copy is complete on return.
  [[nodiscard]] Memory upload(std::span<const std::byte> bytes, std::string_view what) const;

  [[nodiscard]] Stream makeStream(bool urgent = false) const;
  [[nodiscard]] Event makeEvent(bool timed = false) const;
  [[nodiscard]] Kernel loadKernel(const std::string &ptx, const std::string &symbol) const;
  /// Finds a kernel of kernels.cu by its name.
  [[nodiscard]] CUfunction builtin(const std::string &symbol);

  [[nodiscard]] cublasLtHandle_t cublasHandle();
  [[nodiscard]] cudnnHandle_t cudnnHandle();

  /// Wraps a handle so that it keeps the GPU's context alive, and is destroyed within that context.
  template <typename T, typename Destroy>
  [[nodiscard]] std::shared_ptr<T> own(T *handle, Destroy destroy) const {
    return {handle, [context = context_, destroy](T *pointer) {
              // The driver may have shut down, if the process is exiting.
              if (driver().cuCtxSetCurrent(context.get()) == CUDA_SUCCESS) destroy(pointer);
            }};
  }

  [[nodiscard]] CUcontext context() const { return context_.get(); }
  [[nodiscard]] CUstream compute() const { return compute_.get(); }
  /// The GPU's identifier, which is the same in all processes that use it.
  [[nodiscard]] const CUuuid &uuid() const { return uuid_; }

  /// The cached plan for the convolution that `problem` describes. It is null until the caller sets
  /// it.
  [[nodiscard]] std::shared_ptr<ConvolutionPlan> &convolution(const std::string &problem) {
    return convolutions_[problem];
  }

 private:
  using Module = std::shared_ptr<CUmod_st>;

  [[nodiscard]] Module loadModule(const char *ptx, std::string_view name) const;

  int id_;
  CUuuid uuid_{};
  std::shared_ptr<CUctx_st> context_;
  Stream compute_;
  Module builtins_;
  std::shared_ptr<cublasLtContext> cublas_;
  std::shared_ptr<cudnnContext> cudnn_;
  std::map<std::string, std::shared_ptr<ConvolutionPlan>> convolutions_;
};

/// Copies between any two kinds of memory, asynchronously. Synchronise the stream before touching
/// pageable memory that takes part.
void copy(std::byte *to, std::span<const std::byte> from, CUstream stream);
void fillWithZeros(std::span<std::byte> bytes, CUstream stream);
void synchronize(CUstream stream);
/// Makes future work on the stream `later` wait for the work that is on `earlier` so far.
void order(CUstream earlier, const Event &event, CUstream later);

struct Blocks {
  std::int64_t x = 1, y = 1, z = 1;
};

/// Launches blocks of `kThreadsPerBlock`. Every argument of a kernel has eight bytes.
void launch(CUfunction kernel, Blocks blocks, std::span<const std::uint64_t> arguments,
            CUstream stream, std::int64_t sharedBytes = 0);

[[nodiscard]] inline std::uint64_t addressOf(const std::byte *pointer) {
  return reinterpret_cast<std::uint64_t>(pointer);
}

/// The largest power of two, up to `kAlignment`, that divides the address.
[[nodiscard]] inline std::uint32_t alignmentOf(const std::byte *pointer) {
  return 1U << std::countr_zero(addressOf(pointer) | kAlignment);
}

}  // namespace fleet::runtime::cuda
