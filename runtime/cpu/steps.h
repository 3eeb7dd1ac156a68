#pragma once

// The steps of a plan that compute, on the CPU.

#include "runtime/cpu/kernel.h"
#include "runtime/executor/binding.h"

namespace fleet::runtime {

[[nodiscard]] Action bindLaunch(const BoundStep &bound, KernelFunction kernel);
[[nodiscard]] Action bindMatmul(const BoundStep &bound);
[[nodiscard]] Action bindConvolution(const BoundStep &bound);
[[nodiscard]] Action bindCheckIndices(const BoundStep &bound);
[[nodiscard]] Action bindMergeRows(const BoundStep &bound);

/// Adds `terms` to `totals`, or takes the larger of each pair.
void combine(plan::Reduction reduction, std::span<float> totals, const float *terms);

}  // namespace fleet::runtime
