#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "runtime/distributed/roles/process_id.h"

namespace fleet::runtime {

/// Some processes of one kind, this one among them, ranked from 0.
class Team {
 public:
  /// `indices` are the members' indices in the job, by rank. `ring` tells apart teams of the same
  /// members.
  Team(ProcessId self, std::vector<int> indices, unsigned ring = 0)
      : self_(self),
        ring_(ring),
        indices_(std::move(indices)),
        rank_(static_cast<int>(std::ranges::find(indices_, self.index) - indices_.begin())) {}

  /// The members with these ranks.
  [[nodiscard]] Team subset(std::vector<int> ranks) const {
    for (int &rank : ranks) rank = indices_[rank];
    return {self_, std::move(ranks), ring_};
  }

  [[nodiscard]] unsigned ring() const { return ring_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return static_cast<int>(indices_.size()); }
  [[nodiscard]] ProcessId operator[](int rank) const { return self_.sibling(indices_[rank]); }

 private:
  ProcessId self_;
  unsigned ring_;
  std::vector<int> indices_;
  int rank_;
};

}  // namespace fleet::runtime
