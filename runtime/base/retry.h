#pragma once

// How downloads and checkpoints try a remote store again.

#include <algorithm>
#include <chrono>
#include <cmath>

namespace fleet {

inline constexpr int kRetries = 3;

/// The pause before retry 0, 1 and so on: 0.5 s, doubling up to 30 s.
inline std::chrono::duration<double> pauseBeforeRetry(int retry) {
  return std::chrono::duration<double>(std::min(0.5 * std::exp2(retry), 30.0));
}

}  // namespace fleet
