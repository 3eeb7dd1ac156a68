#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "fleet/dataset.h"

namespace fleet {

inline bool hasAnyLength(const Slot &slot) {
  return !slot.shape.empty() && slot.shape[0] == kAnyLength;
}

/// Whether one sample of `slot` can have this type and shape.
[[nodiscard]] bool fits(const Slot &slot, DType dtype, std::span<const std::int64_t> shape);

/// Describes a slot for messages, as in "int64 [any, 4]".
[[nodiscard]] std::string describe(const Slot &slot);

/// Throws unless the arguments of Dataset::read suit a data set of these `slots` and this `size`.
void checkBatch(std::span<const Slot> slots, std::int64_t size,
                std::span<const std::int64_t> samples, std::span<const Tensor> batch);

/// Throws unless a model of that many `classes` takes `label`.
void checkLabel(std::int64_t label, std::int64_t classes, const std::string &file = {});

}  // namespace fleet
