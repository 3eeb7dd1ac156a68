#pragma once

// Lists in the form of Paddle's LoD tensors: the rows of all samples' lists, one after another.
//
// A variable of such rows has one row for each sample as far as other layers can tell, and a step
// that needs it in that form stops at a list of another length. lists_of() gives the same
// computation for every row of lists of any length. docs/reference/sequences.md has the rules.

#include "fleet/program.h"

namespace fleet::layers {

/// Lists that are padded to one length. The padding has any finite values.
struct Lists {
  Variable values;   ///< [batch, length, ...]
  Variable lengths;  ///< int64 [batch]
};

/// Declares an input with a list of rows for each sample. `row` is the shape of one row.
Variable lod_data(const std::string &name, const Shape &row, DType dtype = DType::Int64,
                  Where where = Where::current());

/// Whether `x` is computed row by row from lod_data() or rows_of().
[[nodiscard]] bool has_lod(const Variable &x);
/// Whether `x` has a LoD whose lists may have other lengths than 1 in this program.
[[nodiscard]] bool has_long_lists(const Variable &x);

/// The lists of a variable that has a LoD, or that is computed from a padded input of ids.
///
/// From the first such call on, the lod_data() inputs behind `x` are fed as [batch, length, ...].
/// Ids are [batch, length], padded with -1. Other rows have their lengths in the input
/// `NAME@LENGTHS`. Do not call this while a layer is being composed.
Lists lists_of(const Variable &x, Where where = Where::current());
/// The rows of the lists, as a variable that has a LoD.
Variable rows_of(const Lists &lists, Where where = Where::current());

}  // namespace fleet::layers
