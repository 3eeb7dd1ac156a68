#pragma once

// The steps of a plan that compute, on the CPU.

#include "runtime/core/binding.h"
#include "runtime/core/reduction.h"
#include "runtime/cpu/thread_team.h"
#include "runtime/kernels/kernel.h"

namespace fleet::runtime {

[[nodiscard]] Action bindLaunch(const BoundStep &bound, KernelFunction kernel);
/// Binds a matrix product or a convolution to the algorithm that its step names.
[[nodiscard]] Action bindProduct(const BoundStep &bound);
[[nodiscard]] Action bindAttention(const BoundStep &bound);
/// Binds a step for which worksAlongAxis() holds.
[[nodiscard]] Action bindAlongAxis(const BoundStep &bound);
/// Binds a scan of at least three positions as a loop, whatever its length. `bindBody` binds the
/// scan's steps to the windows that it is given.
[[nodiscard]] Action bindScanAsLoop(const plan::Scan &scan, const Placement &placement,
                                    const std::function<Action(const Placement &)> &bindBody);
/// Binds a step that communicates, or whose work depends on the values of indices. A GPU hands
/// some of these to the host too.
[[nodiscard]] Action bindOnHost(const BoundStep &bound);

/// Where a thread's part of a range begins. Part `parts` begins at its end.
[[nodiscard]] std::int64_t startOfPart(std::int64_t range, std::int64_t part, std::int64_t parts);

}  // namespace fleet::runtime
