#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "runtime/base/random.h"

namespace fleet::runtime {

/// Counts the ids that have no row yet, in fixed memory. Where that is full, a new id takes the
/// place of the rarest of a few, so a count can be too low but never too high.
class Admission {
 public:
  /// Takes an eighth of a table's `maxBytes`, if it has a cap.
  Admission(std::int64_t threshold, std::int64_t maxBytes) : threshold_(threshold) {
    const std::size_t bytes = maxBytes > 0 ? maxBytes / 8 : kUncappedBytes;
    if (threshold > 1) buckets_.resize(std::max<std::size_t>(bytes / sizeof(Bucket), 1));
  }

  /// Counts `id` so many times more. An id that reaches the threshold is forgotten.
  bool admits(std::int64_t id, std::uint16_t times = 1) {
    if (buckets_.empty()) return true;
    auto &[ids, counts] = buckets_[scramble(id) % buckets_.size()];
    auto seat = std::ranges::find(ids, id) - ids.begin();
    if (seat == std::ssize(ids)) {
      seat = std::ranges::min_element(counts) - counts.begin();
      counts[seat] = 0;
      // The newest goes last, so that the oldest of the rarest is replaced first.
      std::rotate(ids.begin() + seat, ids.begin() + seat + 1, ids.end());
      std::rotate(counts.begin() + seat, counts.begin() + seat + 1, counts.end());
      seat = std::ssize(ids) - 1;
      ids[seat] = id;
    }
    const bool isAdmitted = counts[seat] + times >= threshold_;
    counts[seat] = isAdmitted ? 0 : counts[seat] + times;
    return isAdmitted;
  }

  /// Each id that is being counted, followed by its count.
  [[nodiscard]] std::vector<std::int64_t> waiting() const {
    std::vector<std::int64_t> pairs;
    for (const auto &[ids, counts] : buckets_) {
      for (std::size_t seat = 0; seat < ids.size(); ++seat) {
        if (counts[seat] > 0) pairs.insert(pairs.end(), {ids[seat], counts[seat]});
      }
    }
    return pairs;
  }

  void clear() { std::ranges::fill(buckets_, Bucket()); }

  [[nodiscard]] std::size_t bytes() const { return buckets_.size() * sizeof(Bucket); }

 private:
  static constexpr std::size_t kUncappedBytes = std::size_t{32} << 20;

  struct alignas(64) Bucket {
    std::array<std::int64_t, 6> ids{};
    std::array<std::uint16_t, 6> counts{};
  };

  std::int64_t threshold_;
  std::vector<Bucket> buckets_;
};

}  // namespace fleet::runtime
