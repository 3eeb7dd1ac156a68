#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <vector>

#include "runtime/tables/random.h"

namespace fleet::runtime {

/// Numbers the different ids of one batch, in the order of their first appearance. Its memory
/// serves the next batch too.
class Distinct {
 public:
  /// Forgets all ids, and makes room for `most`.
  void reset(std::size_t most) {
    ids_.clear();
    seats_.assign(std::bit_ceil(2 * most + 1), kEmpty);
  }

  std::uint32_t numberOf(std::int64_t id) {
    const std::size_t mask = seats_.size() - 1;
    for (std::size_t seat = scramble(id) & mask;; seat = (seat + 1) & mask) {
      if (seats_[seat] == kEmpty) {
        seats_[seat] = static_cast<std::uint32_t>(ids_.size());
        ids_.push_back(id);
      }
      if (ids_[seats_[seat]] == id) return seats_[seat];
    }
  }

  /// Starts anew with those of `ids` that are wanted, and adds up the rows of `values` that each
  /// has. Returns the part of `sums` that this fills.
  std::span<float> addUp(std::span<const std::int64_t> ids, std::span<const float> values,
                         std::span<float> sums, const auto &isWanted) {
    reset(ids.size());
    if (ids.empty()) return {};
    // Finding all places first lets the processor overlap the lookups.
    places_.resize(ids.size());
    for (std::size_t i = 0; i < ids.size(); ++i)
      places_[i] = isWanted(ids[i]) ? numberOf(ids[i]) : kEmpty;
    const std::size_t width = values.size() / ids.size();
    sums = sums.first(ids_.size() * width);
    std::ranges::fill(sums, 0.0F);
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (places_[i] == kEmpty) continue;
      float *__restrict sum = &sums[places_[i] * width];
      for (std::size_t j = 0; j < width; ++j) sum[j] += values[i * width + j];
    }
    return sums;
  }

  [[nodiscard]] const std::vector<std::int64_t> &ids() const { return ids_; }

 private:
  static constexpr std::uint32_t kEmpty = ~0U;

  std::vector<std::uint32_t> seats_, places_;
  std::vector<std::int64_t> ids_;
};

}  // namespace fleet::runtime
