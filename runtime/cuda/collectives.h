#pragma once

#include "runtime/cuda/nccl_link.h"
#include "runtime/cuda/steps.h"

namespace fleet::runtime::cuda {

/// Whether the step is one that NCCL can carry out.
[[nodiscard]] bool isCollective(const plan::Step &step);

/// Returns an action that puts the collective on the link's stream. `batches` has each device's
/// number of samples.
[[nodiscard]] std::function<void(NcclLink &)> bindCollective(Gpu &gpu, const PlacedStep &placed,
                                                             std::span<const std::int64_t> batches,
                                                             int rank);

}  // namespace fleet::runtime::cuda
