#pragma once

#include <cstddef>
#include <span>

#include "runtime/distributed/cluster/cluster.h"
#include "runtime/distributed/collectives/mesh.h"

/// The algorithms behind a TCP group. Each works through its data a packet at a time, so it needs
/// no memory beyond the mesh's packets, and those stay in the cache.
namespace fleet::runtime::collectives {

void allReduce(Mesh &mesh, std::span<float> values, Reduction reduction);

void broadcast(Mesh &mesh, std::span<std::byte> bytes);

void allGather(Mesh &mesh, std::span<const std::byte> mine, std::span<const std::size_t> sizes,
               std::span<std::byte> all);

}  // namespace fleet::runtime::collectives
