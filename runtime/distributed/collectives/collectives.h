#pragma once

#include <cstddef>
#include <span>

#include "runtime/distributed/cluster/cluster.h"
#include "runtime/distributed/collectives/peer_connections.h"

/// The algorithms behind a TCP group. Each works through its data a packet at a time, so it needs
/// no memory beyond the connections' packets, which stay in the cache.
namespace fleet::runtime::collectives {

void allReduce(PeerConnections &connections, std::span<float> values, Reduction reduction);

void broadcast(PeerConnections &connections, std::span<std::byte> bytes);

void allGather(PeerConnections &connections, std::span<const std::byte> mine,
               std::span<const std::size_t> sizes, std::span<std::byte> all);

}  // namespace fleet::runtime::collectives
