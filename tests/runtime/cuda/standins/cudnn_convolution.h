// The convolutions that the stand-in for cuDNN computes.
#pragma once

#include <array>

#include "tests/runtime/cuda/standins/library.h"

namespace fleet::standin {

/// Dimensions are NCHW, or KCRS for a filter, whatever the strides.
struct Tensor {
  std::int64_t id, alignment;
  Format format;
  std::array<std::int64_t, 4> sizes, strides;

  Range range(const void *data) const;
};

struct Convolution {
  enum Direction { kForward, kBackwardData, kBackwardFilter };
  enum Operand { kX, kW, kY };

  Direction direction;
  std::array<Tensor, 3> tensors;
  std::array<std::int64_t, 2> strides, dilations, before, after;
  bool flipped;  ///< A true convolution, not a cross-correlation.
  double alpha, beta;

  Operand result() const;
  std::string str() const;

  /// A violation unless the tensors fit each other.
  void verify() const;

  void compute(const std::array<void *, 3> &data, bool tf32) const;
};

}  // namespace fleet::standin
