#pragma once

#include <algorithm>
#include <cstdint>

namespace fleet::runtime {

/// The staleness of the parameters that some steps began with: see SendQueue::staleness().
struct Staleness {
  std::int64_t steps = 0;
  std::int64_t sum = 0;
  std::int64_t most = 0;

  void add(const Staleness &other) {
    steps += other.steps;
    sum += other.sum;
    most = std::max(most, other.most);
  }

  [[nodiscard]] double mean() const {
    return steps == 0 ? 0 : static_cast<double>(sum) / static_cast<double>(steps);
  }
};

}  // namespace fleet::runtime
