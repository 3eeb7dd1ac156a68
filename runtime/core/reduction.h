#pragma once

// Sums and maxima of whole buffers, element by element, for each type that a plan reduces.

#include <cstddef>
#include <span>

#include "runtime/plan/plan.pb.h"

namespace fleet::runtime {

/// Adds `terms` to `totals`, or takes the larger of each pair. A NaN is the largest.
void combine(plan::Reduction reduction, std::span<float> totals, const float *terms);
/// The same for elements of `dtype`. A sum of integers wraps around.
void combine(plan::Reduction reduction, plan::DType dtype, std::span<std::byte> totals,
             const std::byte *terms);

/// Sets each element to the result of reducing no terms.
void fillWithIdentity(plan::Reduction reduction, plan::DType dtype, std::span<std::byte> totals);

// These two end a run of a long sum; see runs.h.

/// Leaves zeros, from which the next run starts.
void moveRunToTotals(std::span<float> run, double *totals);
/// Leaves the whole sums in the last run.
void addTotalsToRun(std::span<float> run, double *totals);

}  // namespace fleet::runtime
