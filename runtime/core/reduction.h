#pragma once

// Sums and maxima of whole buffers, element by element, for each type that a plan reduces.

#include <cstddef>
#include <span>

#include "runtime/plan/plan.pb.h"

namespace fleet::runtime {

/// Adds `terms` to `totals`, or takes the larger of each pair. A NaN is the largest.
void combine(plan::Reduction reduction, std::span<float> totals, const float *terms);
/// Combines as above, for elements of `dtype`. A sum of integers wraps around.
void combine(plan::Reduction reduction, plan::DType dtype, std::span<std::byte> totals,
             const std::byte *terms);

/// Sets each element to the result of reducing no terms.
void fillWithIdentity(plan::Reduction reduction, plan::DType dtype, std::span<std::byte> totals);

// The next two functions each end a run of a long sum; see runtime/kernels/runs.h.

/// Adds `run` to `totals`, and leaves zeros in `run`, from which the next run starts.
void moveRunToTotals(std::span<float> run, double *totals);
/// Adds `totals` to the last run, which then holds the whole sums.
void addTotalsToRun(std::span<float> run, double *totals);

}  // namespace fleet::runtime
