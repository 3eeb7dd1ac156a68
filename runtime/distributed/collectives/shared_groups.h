#pragma once

#include <memory>
#include <vector>

#include "runtime/distributed/collectives/board.h"
#include "runtime/distributed/collectives/groups.h"

namespace fleet::runtime {

/// The ranks on each host, in ascending order. Hosts are in the order of their first ranks.
using Hosts = std::vector<std::vector<int>>;

/// A group whose members are all on `board`.
[[nodiscard]] std::unique_ptr<ClosableGroup> makeSharedGroup(Board board);

/// A group over several `hosts`. `board` is that of this member's host. `leaders` is the group of
/// the hosts' first members, or null if this member is not one of them.
[[nodiscard]] std::unique_ptr<ClosableGroup> makeHierarchicalGroup(
    int rank, const Hosts &hosts, Board board, std::unique_ptr<ClosableGroup> leaders);

}  // namespace fleet::runtime
