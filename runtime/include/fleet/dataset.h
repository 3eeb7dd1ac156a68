#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fleet/tensor.h"

namespace fleet {

/// One field of a sample, such as an image or its label.
struct Slot {
  DType dtype = DType::Float32;
  Shape shape;  ///< Of one sample: a batch has one more dimension in front.
};

/// Samples that can be read in any order.
class Dataset {
 public:
  virtual ~Dataset() = default;

  [[nodiscard]] virtual std::int64_t size() const = 0;
  [[nodiscard]] virtual std::vector<Slot> slots() const = 0;

  /// Writes sample `samples[i]` to row i of each tensor of `batch`, which has one per slot.
  virtual void read(std::span<const std::int64_t> samples, std::span<const Tensor> batch) const = 0;
};

}  // namespace fleet
