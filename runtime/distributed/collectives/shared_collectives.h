#pragma once

#include <cstddef>
#include <span>

#include "runtime/distributed/cluster/cluster.h"
#include "runtime/distributed/collectives/shared_buffers.h"

/// The algorithms of a group that shares memory. Each works through its data a buffer at a time.
/// The caller calls SharedBuffers::begin(), because one collective may consist of several of these
/// functions.
namespace fleet::runtime::collectives {

void allReduce(SharedBuffers &shared, std::span<float> values, Reduction reduction);

/// Reduces `values` for rank 0 alone, and leaves the other members' `values` unspecified.
void reduce(SharedBuffers &shared, std::span<float> values, Reduction reduction);

void reduceScatter(SharedBuffers &shared, std::span<const float> terms, std::span<float> own);

void broadcast(SharedBuffers &shared, std::span<std::byte> bytes);

void allGather(SharedBuffers &shared, std::span<const std::byte> mine,
               std::span<const std::size_t> sizes, std::span<std::byte> all);

}  // namespace fleet::runtime::collectives
