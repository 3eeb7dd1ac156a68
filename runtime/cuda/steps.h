#pragma once

// The steps of a plan that a GPU computes without the host.

#include "runtime/core/binding.h"
#include "runtime/cuda/gpu.h"
#include "runtime/cuda/schedule.h"

namespace fleet::runtime::cuda {

/// A step with its operands in GPU memory.
struct PlacedStep {
  explicit PlacedStep(const Placed &placed);

  [[nodiscard]] Footprint footprint() const;

  const plan::Step &step;
  std::shared_ptr<const Placement> placement;
  Sizes sizes;
  std::vector<View> inputs, outputs;
};

/// A CUDA stream, and the scratch memory and counters that its tasks use one after another.
struct StreamResources {
  /// The number of counters. A kernel that splits its sums among blocks needs one for each block of
  /// items, and has no more blocks than this.
  static constexpr std::int64_t kCounters = 264;

  CUstream stream = nullptr;
  std::byte *scratch = nullptr;
  std::byte *counters = nullptr;
};

/// Work that can be captured in a graph. It holds the memory that the graph will need.
struct Work {
  std::function<void(const StreamResources &)> enqueue = [](const StreamResources &) {};
  std::size_t scratchBytes = 0;
};

/// Binds a generated kernel. If there are several `tensors`, they must be independent launches of
/// one multi-tensor kernel, over equal ranges.
[[nodiscard]] Work bindLaunch(Gpu &gpu, std::span<const PlacedStep> tensors, CUfunction kernel);
[[nodiscard]] Work bindMergeRows(Gpu &gpu, const PlacedStep &placed);
[[nodiscard]] Work bindTopK(Gpu &gpu, const PlacedStep &placed);
[[nodiscard]] Work bindAlongAxis(Gpu &gpu, const PlacedStep &placed);
[[nodiscard]] Work bindAttention(Gpu &gpu, const PlacedStep &placed);
// bindMatmul() and bindConvolution() need operands that are not empty.
[[nodiscard]] Work bindMatmul(Gpu &gpu, const PlacedStep &placed, const plan::Gpu &settings);
[[nodiscard]] Work bindConvolution(Gpu &gpu, const PlacedStep &placed, const plan::Gpu &settings);

}  // namespace fleet::runtime::cuda
