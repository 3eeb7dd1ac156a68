#pragma once

#include <numbers>

#include "ir/builder.h"

namespace fleet::ir {

/// The standard normal distribution as `fleet.gelu` computes it.
struct Gaussian {
  explicit Gaussian(Builder &b, GeluOp op) {
    constexpr double kCubic = 0.044715;
    constexpr double kPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    const Expr x = b(op.getInput());
    const Expr square = x * x;
    if (op.getApproximate()) {
      const Expr curve = b.tanh(x * (2 * kPeak + 2 * kPeak * kCubic * square));
      below = 0.5 * curve + 0.5;
      density = (1.0 - curve * curve) * (kPeak + 3 * kPeak * kCubic * square);
    } else {
      below = 0.5 * b.apply<ErfOp>(x * (1 / std::numbers::sqrt2)) + 0.5;
      density = kPeak * b.exp(square * -0.5);
    }
  }

  Value below, density;
};

}  // namespace fleet::ir
