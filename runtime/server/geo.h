#pragma once

// The arithmetic of geo on a trainer, for dense blocks and for the rows of tables. `own` has the
// trainer's values, and `old` the servers' values as the trainer last knew them.

#include <span>

namespace fleet::runtime::geo {

/// Computes the trainer's share of its change, which the servers will add, and counts it as sent.
inline void takeDelta(std::span<const float> own, std::span<float> old, int trainers,
                      std::span<float> delta) {
  for (std::size_t i = 0; i < own.size(); ++i) {
    delta[i] = (own[i] - old[i]) / static_cast<float>(trainers);
    old[i] += delta[i];
  }
}

/// Puts the trainer's unsent change on top of the servers' present values. `result` may be `own` or
/// `served`.
inline void rebase(std::span<const float> own, std::span<const float> old,
                   std::span<const float> served, std::span<float> result) {
  for (std::size_t i = 0; i < own.size(); ++i) result[i] = served[i] + (own[i] - old[i]);
}

}  // namespace fleet::runtime::geo
