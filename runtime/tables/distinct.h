#pragma once

#include <bit>
#include <vector>

#include "runtime/base/random.h"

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

  [[nodiscard]] const std::vector<std::int64_t> &ids() const { return ids_; }

 private:
  static constexpr std::uint32_t kEmpty = ~0U;

  std::vector<std::uint32_t> seats_;
  std::vector<std::int64_t> ids_;
};

}  // namespace fleet::runtime
