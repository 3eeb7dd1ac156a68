#pragma once

// What the layers over padded lists share.

#include "fleet/compose.h"
#include "fleet/composite_layers.h"
#include "fleet/list_layers.h"
#include "fleet/tensor_layers.h"

namespace fleet::layers::lists {

/// [batch, length], with each position's number.
inline Variable positionsOf(const Lists &lists) {
  const SizeList sizes = lists.values.sizes();
  return iota({sizes[0], sizes[1]}, 1);
}

/// Whether each of `positions`, which are [batch, count], lies in its sample's list.
inline Variable isWithin(const Variable &positions, const Variable &lengths) {
  return bitwise_and(greater_equal(positions, 0), less_than(positions, unsqueeze(lengths, 1)));
}

/// `x` with further last dimensions of size 1, up to the rank of `like`.
inline Variable atRankOf(Variable x, const Variable &like) {
  while (x.shape().size() < like.shape().size()) x = unsqueeze(x, -1);
  return x;
}

inline Variable maskOf(const Lists &lists) { return isWithin(positionsOf(lists), lists.lengths); }

inline Variable paddedWith(const Lists &lists, const Operand &value) {
  return layers::where(atRankOf(maskOf(lists), lists.values), lists.values, value);
}

/// Composes `build`, which returns Lists, and gives their rows.
template <typename Build>
Variable composeRows(const char *kind, const Where &where, const Build &build) {
  const std::vector<Variable> parts = compose(kind, where, [&] {
    const Lists lists = build();
    const bool areIds = lists.values.dtype() == DType::Int64;
    return std::vector{areIds ? paddedWith(lists, -1) : lists.values, lists.lengths};
  });
  return rows_of({parts[0], parts[1]}, where);
}

}  // namespace fleet::layers::lists
