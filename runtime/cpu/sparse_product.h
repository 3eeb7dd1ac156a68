#pragma once

// Matrix products that skip an operand's zeros, such as those that ReLU and dropout leave in
// activations and in their gradients.

#include "runtime/cpu/thread_team.h"
#include "runtime/x86/sparse_kernel.h"

namespace fleet::runtime {

using x86::sparse::Matrix;

/// Computes the row-major `result`, if a sample of the operands shows that skipping zeros is
/// faster, and otherwise returns false. Without a team, the calling thread does all the work.
[[nodiscard]] bool multiplyIfSparse(const Matrix &lhs, const Matrix &rhs, float *result,
                                    ThreadTeam *team = nullptr);

}  // namespace fleet::runtime
