#pragma once

#include <cstdint>
#include <span>

#include "fleet/dataset.h"

namespace fleet {

/// Throws unless the arguments of Dataset::read suit a data set of these `slots` and this `size`.
void checkBatch(std::span<const Slot> slots, std::int64_t size,
                std::span<const std::int64_t> samples, std::span<const Tensor> batch);

}  // namespace fleet
