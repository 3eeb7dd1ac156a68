#pragma once

// Layers over the lists of fleet/lists.h. Their operands are whatever lists_of() takes, and a
// result that has rows has a LoD. "Row" means one position of one list.

#include <functional>

#include "fleet/layers.h"
#include "fleet/lists.h"

namespace fleet::layers {

/// Multiplies a window of rows, from `start` rows after each row on, by `filter`, which is
/// [window × width, outputs]. Rows outside the list are zeros.
Variable sequence_conv(const Variable &x, const Variable &filter, std::int64_t start,
                       Where where = Where::current());
/// The softmax over each list, whose rows have one element.
Variable sequence_softmax(const Variable &x, Where where = Where::current());
Variable sequence_reverse(const Variable &x, Where where = Where::current());
/// Joins each sample's lists.
Variable sequence_concat(const std::vector<Variable> &inputs, Where where = Where::current());
/// `length` rows of each list from row `offset` on. Both have an integer for each sample.
Variable sequence_slice(const Variable &x, const Variable &offset, const Variable &length,
                        Where where = Where::current());
/// Repeats each sample of `x` for every row of its list in `like`.
Variable sequence_expand_as(const Variable &x, const Variable &like,
                            Where where = Where::current());
/// Cuts each list's elements into rows of `width`.
Variable sequence_reshape(const Variable &x, std::int64_t width, Where where = Where::current());
/// For each id, the `window` ids from it on, with `pad_value` after the list's end.
Variable sequence_enumerate(const Variable &ids, std::int64_t window, std::int64_t pad_value,
                            Where where = Where::current());
/// Adds each sample's list of `updates` to its row of `target`, at its list of `positions`.
Variable sequence_scatter(const Variable &target, const Variable &positions,
                          const Variable &updates, Where where = Where::current());

/// The lists with `pad_value` as their padding. A list that is longer than `length` stops the step.
Lists sequence_pad(const Variable &x, const Variable &pad_value,
                   std::optional<std::int64_t> length = {}, Where where = Where::current());
/// The first `lengths` positions of each sample of `x`, which is [batch, length, ...].
Variable sequence_unpad(const Variable &x, const Variable &lengths, Where where = Where::current());

/// `pooled`, with `value` for the samples whose list in `x` is empty.
Variable fill_empty_lists(const Variable &pooled, const Variable &x, double value,
                          Where where = Where::current());
/// The mean of all elements of all rows.
Variable sequence_mean(const Variable &x, Where where = Where::current());

//===-- Paddle 1's recurrent layers ---------------------------------------------------------===//
// The rows of `x` hold the input's part of each gate. `initial` is empty, or has the first states.

using Activation = std::function<Variable(const Variable &)>;

/// The gates are the candidate, input, forget and output gate, and `weight` is [size, 4 × size].
/// `bias` is [1, 4 × size], or has 3 × size more for the peepholes of the last three gates. Returns
/// the hidden states and the cells.
std::vector<Variable> dynamic_lstm(const Variable &x, const Variable &weight, const Variable &bias,
                                   const std::vector<Variable> &initial, bool is_reverse,
                                   const Activation &gate, const Activation &cell,
                                   const Activation &candidate, Where where = Where::current());
/// The gates are the update gate, the reset gate, which applies before the product, and the
/// candidate. The elements of `weight` are a matrix [size, 2 × size] and then one [size, size].
/// With `keeps`, the update gate is the share of the old state, and otherwise of the candidate.
Variable dynamic_gru(const Variable &x, const Variable &weight,
                     const std::vector<Variable> &initial, bool is_reverse, bool keeps,
                     const Activation &gate, const Activation &candidate,
                     Where where = Where::current());

}  // namespace fleet::layers
