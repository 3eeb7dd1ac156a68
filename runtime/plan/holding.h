#pragma once

#include <functional>
#include <numeric>
#include <vector>

#include "runtime/plan/plan.pb.h"

namespace fleet::plan {

using Holdings = std::vector<Holding>;

/// After a hash table's name in a file: the ids of its rows.
constexpr const char *kIdsSuffix = "@IDS";

inline bool isHashed(const Holding &holding) { return !holding.table().empty(); }
/// Whether gradient merge keeps its open window in the variable.
inline bool isOfWindow(const Holding &holding) {
  return holding.purpose() == Holding::WINDOW_SUM || holding.purpose() == Holding::WINDOW_STEPS;
}
/// Whether the variable is a geo trainer's optimizer state for rows that the servers hold.
inline bool isGeoState(const Holding &holding) { return isHashed(holding) && holding.parts() == 0; }

/// The elements in a row of the whole.
inline std::int64_t widthOf(const Holding &holding) {
  if (holding.shape().empty()) return 1;
  return std::reduce(holding.shape().begin() + 1, holding.shape().end(), std::int64_t{1},
                     std::multiplies());
}

/// Whether a row of the whole is among the holding's.
inline bool hasRow(const Holding &holding, std::int64_t id) {
  if (isHashed(holding)) {
    return holding.parts() < 2 || static_cast<std::uint64_t>(id) % holding.parts() ==
                                      static_cast<std::uint64_t>(holding.part());
  }
  const std::int64_t width = widthOf(holding);
  return id >= holding.first() / width && id < (holding.first() + holding.count()) / width;
}

}  // namespace fleet::plan
