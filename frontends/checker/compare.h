#pragma once

#include "frontends/checker/local_job.h"

namespace fleet::checking {

struct Tolerance {
  /// The tolerance for elements up to 1. It grows with a variable's largest element.
  double absolute = 1e-5;
  /// Half precision, and an optimizer that divides by the gradient's size, each magnify rounding.
  bool hasHalves = false, dividesByGradient = false;
};

struct Difference {
  std::int64_t step = 0;  ///< Step 0 is the startup program.
  int trainer = 0;
  std::string variable;
  std::string how;
};

/// Returns the first variable of the single process that the job lacks, or that differs in the job.
[[nodiscard]] std::optional<Difference> compare(const History &job, const History &alone,
                                                const Tolerance &tolerance);

}  // namespace fleet::checking
