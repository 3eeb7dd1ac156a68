#pragma once

// Collectives on values that are not floats.

#include <algorithm>

#include "runtime/distributed/cluster/cluster.h"

namespace fleet::runtime {

/// Each member's `value`, in rank order.
template <typename T>
[[nodiscard]] std::vector<T> gatherAll(Group &group, const T &value) {
  std::vector<T> all(group.size());
  group.allGather(std::as_bytes(std::span(&value, 1)), std::vector(all.size(), sizeof value),
                  std::as_writable_bytes(std::span(all)));
  return all;
}

/// Adds up the members' counts, which are below 2^48. Each goes as four floats of 12 bits, so the
/// sums are exact for up to 4,096 members.
inline void sumCounts(Group &group, std::span<std::int64_t> counts) {
  constexpr std::size_t kDigits = 4;
  constexpr std::size_t kBits = 12;
  std::vector<float> digits(counts.size() * kDigits);
  for (std::size_t i = 0; i < digits.size(); ++i)
    digits[i] =
        static_cast<float>(counts[i / kDigits] >> (i % kDigits * kBits) & ((1 << kBits) - 1));
  group.allReduce(digits, Reduction::Sum);
  std::ranges::fill(counts, 0);
  for (std::size_t i = 0; i < digits.size(); ++i)
    counts[i / kDigits] += static_cast<std::int64_t>(digits[i]) << (i % kDigits * kBits);
}

}  // namespace fleet::runtime
