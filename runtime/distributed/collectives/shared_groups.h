#pragma once

#include <memory>
#include <vector>

#include "runtime/distributed/collectives/groups.h"
#include "runtime/distributed/collectives/shared_buffers.h"

namespace fleet::runtime {

/// The ranks on each host, in ascending order. Hosts are in the order of their first ranks.
using Hosts = std::vector<std::vector<int>>;

/// Makes a group whose members all share one segment.
[[nodiscard]] std::unique_ptr<ClosableGroup> makeSharedGroup(SharedBuffers shared);

/// Makes a group over several `hosts`. `shared` is the shared memory of this member's host.
/// `leaders` is the group of the hosts' first members, or null if this member is not one of them.
[[nodiscard]] std::unique_ptr<ClosableGroup> makeHierarchicalGroup(
    int rank, const Hosts &hosts, SharedBuffers shared, std::unique_ptr<ClosableGroup> leaders);

}  // namespace fleet::runtime
