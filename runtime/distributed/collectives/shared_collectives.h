#pragma once

#include <cstddef>
#include <span>

#include "runtime/distributed/cluster/cluster.h"
#include "runtime/distributed/collectives/board.h"

/// The algorithms of a team that shares memory. Each works through its data a slot at a time. The
/// caller begins the collective on the board, because these may be only steps of it.
namespace fleet::runtime::collectives {

void allReduce(Board &board, std::span<float> values, Reduction reduction);

/// Gives the result to rank 0 alone, and leaves the others' `values` unspecified.
void reduce(Board &board, std::span<float> values, Reduction reduction);

void reduceScatter(Board &board, std::span<const float> terms, std::span<float> own);

void broadcast(Board &board, std::span<std::byte> bytes);

void allGather(Board &board, std::span<const std::byte> mine, std::span<const std::size_t> sizes,
               std::span<std::byte> all);

}  // namespace fleet::runtime::collectives
