#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "runtime/distributed/roles/process_id.h"

namespace fleet::runtime {

/// The processes that form a group, in the order of their ranks from 0, like an MPI_Group. They are
/// all trainers or all servers, and this process is one of them.
class Membership {
 public:
  /// `indices` are the members' indices in the job, by rank. `ring` tells apart groups that have
  /// the same members.
  Membership(ProcessId self, std::vector<int> indices, unsigned ring = 0)
      : self_(self),
        ring_(ring),
        indices_(std::move(indices)),
        rank_(static_cast<int>(std::ranges::find(indices_, self.index) - indices_.begin())) {}

  /// The membership of a smaller group, which has the members with these ranks.
  [[nodiscard]] Membership subset(std::vector<int> ranks) const {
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
