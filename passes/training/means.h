#pragma once

// How gradient merge learns what a loss is a mean of. `fleet-find-means` names the values, autodiff
// and the optimizer keep the means apart, and `fleet-gradient-merge` adds them up.

#include "passes/passes.h"

namespace fleet::passes {

/// The scalars that turn the steps' gradients of a mean into that of one large batch:
/// the sum of gradient × `weight`, over `divisor`.
struct Weighing {
  Value weight;   ///< The mean's divisor in one step.
  Value divisor;  ///< The divisor for the whole window, which follows from `fleet.window_sum`s.

  /// The weighing of a mean over `count` terms.
  static Weighing byCount(Builder &b, Value count);

  /// Names the two values. `mean` gives the mean's number, if the loss has several.
  void name(Builder &b, std::optional<int64_t> mean = {}) const;
  /// Finds the named values, and erases their names. Both are null if there are none.
  static Weighing take(Block &main, std::optional<int64_t> mean = {});

  /// A step's share of the sum: zero in a step without terms, whose gradient may be NaN.
  Expr weigh(Builder &b, Value gradient) const;
  /// The window's gradient, from the sum of those shares.
  [[nodiscard]] Expr divide(const Expr &sum) const {
    return isPlainSum() ? sum : sum / sum.builder()(divisor);
  }
  [[nodiscard]] bool isPlainSum() const { return divisor.getDefiningOp<ConstantOp>() != nullptr; }
};

/// The name of the part of a loss that has one of its several divisors.
inline std::string meanName(int64_t mean) { return "@MEAN" + std::to_string(mean) + "@"; }

/// Whether `main` is to be merged over the terms of its means.
bool hasWeighing(Block &main);

}  // namespace fleet::passes
