#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/distributed/cluster/cluster.h"
#include "runtime/distributed/roles/process_id.h"

namespace fleet::runtime {

/// Identifies the collective that some data belong to, so that members that call different
/// collectives find out.
struct CollectiveId {
  enum class Kind : std::uint32_t { Sum, Max, Broadcast, AllGather, HalfSum, ReduceScatter };

  [[nodiscard]] static Kind kindOf(Reduction reduction) {
    if (reduction == Reduction::HalfSum) return Kind::HalfSum;
    return reduction == Reduction::Sum ? Kind::Sum : Kind::Max;
  }

  /// Moves on to the next collective.
  void advance(Kind nextKind, std::size_t nextBytes) {
    *this = {.bytes = nextBytes, .kind = nextKind, .sequence = sequence + 1};
  }

  bool operator==(const CollectiveId &) const = default;

  std::uint64_t bytes = 0;
  Kind kind = Kind::Sum;
  std::uint32_t sequence = 0;
};

/// Throws an Error that describes both collectives, unless `peer` is in the same one as this
/// process.
void requireSameCollective(const CollectiveId &ours, const CollectiveId &theirs, ProcessId peer);

}  // namespace fleet::runtime
