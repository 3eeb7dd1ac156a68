#pragma once

#include "frontends/checker/local_job.h"

namespace fleet::checking {

struct Tolerance {
  double absolute = 1e-5;  ///< For elements up to 1. It grows with a variable's largest.
  /// Either magnifies rounding.
  bool hasHalves = false, dividesByGradient = false;
};

struct Difference {
  std::int64_t step = 0;  ///< Zero is the startup.
  int trainer = 0;
  std::string variable;
  std::string how;
};

/// The first variable of the one process that the job lacks, or that differs there.
[[nodiscard]] std::optional<Difference> compare(const History &job, const History &alone,
                                                const Tolerance &tolerance);

}  // namespace fleet::checking
