#pragma once

// What GPU kernels and the runtime agree on. passes/codegen/gpu_builder.h describes a generated
// kernel's arguments.

#include <cstdint>

namespace fleet::runtime::cuda {

constexpr int kThreadsPerBlock = 256;
constexpr int kLanes = 32;  ///< Of a warp.
/// Kernels are PTX for this compute capability, which the driver compiles for any later one.
constexpr int kOldestCapability = 80;

/// Sorted by key, and then by index.
struct alignas(16) SortEntry {
  std::uint64_t key;
  std::int64_t index;
};
constexpr int kSortedPerBlock = 1024;

}  // namespace fleet::runtime::cuda
