#pragma once

// What generated GPU code and the runtime agree on. passes/codegen/gpu_builder.h describes a
// kernel's arguments.

namespace fleet::runtime::cuda {

constexpr int kThreadsPerBlock = 256;
/// Kernels are PTX for this compute capability, which the driver compiles for any later one.
constexpr int kOldestCapability = 80;

}  // namespace fleet::runtime::cuda
