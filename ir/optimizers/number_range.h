#pragma once

#include <limits>

namespace fleet::ir {

/// The values that a numeric setting may take, and their description for an error.
struct NumberRange {
  double least = 0, most = 0;
  const char *text = "";
};

constexpr NumberRange kFinite{std::numeric_limits<float>::lowest(),
                              std::numeric_limits<float>::max(), "a finite number"};
constexpr NumberRange kNonNegative{0, kFinite.most, "a number that is not negative"};
constexpr NumberRange kPositive{std::numeric_limits<float>::min(), kFinite.most,
                                "a positive number"};
constexpr NumberRange kFraction{0, 1 - 1e-7, "a number from 0 up to, but not including, 1"};

}  // namespace fleet::ir
