#pragma once

// Layers that move, pick or replace elements. They take any type and open sizes, and have
// gradients. A negative axis counts from the end.

#include <variant>

#include "fleet/tensor_layers.h"

namespace fleet::layers {

//===-- Rearranging -------------------------------------------------------------------------===//

/// Dimension `from[i]` becomes dimension `to[i]`, and the others keep their order.
Variable move_axes(const Variable &x, const std::vector<int> &from, const std::vector<int> &to,
                   Where where = Where::current());
/// Reverses the order of the elements along each of `axes`.
Variable flip(const Variable &x, const std::vector<int> &axes, Where where = Where::current());
/// Moves the elements `shift` positions on. Those that leave at the end come in at the start.
Variable roll(const Variable &x, const Operand &shift, int axis, Where where = Where::current());
/// tile() with counts that may be open.
Variable repeat(const Variable &x, const SizeList &counts, Where where = Where::current());
/// Repeats each element `count` times in a row along `axis`.
Variable repeat_each(const Variable &x, const Size &count, int axis,
                     Where where = Where::current());
/// Cuts `x` into parts of these sizes, which may be open. One may be -1, for the rest.
std::vector<Variable> split_into(const Variable &x, const SizeList &sections, int axis,
                                 Where where = Where::current());

//===-- Triangles and diagonals -------------------------------------------------------------===//
// A positive `offset` names a diagonal above the main one.

/// Keeps the elements of each matrix on and below a diagonal, or on and above it. The rest are 0.
Variable tril(const Variable &x, std::int64_t offset = 0, Where where = Where::current());
Variable triu(const Variable &x, std::int64_t offset = 0, Where where = Where::current());
/// Drops the two axes, and has their diagonal as a new last dimension.
Variable diagonal(const Variable &x, std::int64_t offset, int row_axis, int column_axis,
                  Where where = Where::current());
/// `x` with `values` where diagonal() would read them.
Variable set_diagonal(const Variable &x, const Variable &values, std::int64_t offset, int row_axis,
                      int column_axis, Where where = Where::current());
/// Square matrices, in the last two dimensions, that have the rows of `x` on a diagonal.
Variable diagonal_matrix(const Variable &x, std::int64_t offset = 0, double elsewhere = 0,
                         Where where = Where::current());

//===-- Indexing ----------------------------------------------------------------------------===//

/// The last dimension of `positions` holds coordinates in the first dimensions of `x`.
Variable gather_nd(const Variable &x, const Variable &positions, Where where = Where::current());
/// `target` with `values` put where gather_nd() would read them.
Variable scatter_nd(const Variable &target, const Variable &positions, const Variable &values,
                    Combine combine = Combine::Assign, Where where = Where::current());

enum class ScatterReduction : std::uint8_t { Sum, Mean, Product, Max, Min };
/// scatter_along() that reduces the values for each place, and with `include_self` also the element
/// there. A product takes a pass for each position along the axis, which must have a fixed size.
Variable scatter_reduce(const Variable &target, const Variable &positions, const Variable &values,
                        int axis, ScatterReduction kind, bool include_self = true,
                        Where where = Where::current());

/// Python's `start:stop:step`. A negative number counts from the end. Two numbers are clamped, as
/// in slice(). If a bound is open, both must lie within the axis.
struct Range {
  std::optional<Size> start, stop;
  std::int64_t step = 1;
  /// An integer that only a step knows, and that is added to both bounds.
  std::optional<Variable> origin;
};
struct NewAxis {};
struct Ellipsis {};
/// One item between the brackets of NumPy's `x[...]`. A Size picks one position, and a Variable
/// holds positions. Unlike in NumPy, a single position does not count as an array of them.
using Subscript = std::variant<Size, Range, NewAxis, Ellipsis, Variable>;

/// The positions of `range` along `axis`.
Variable strided_slice(const Variable &x, int axis, const Range &range,
                       Where where = Where::current());
/// NumPy's `x[subscripts]`.
Variable subscript(const Variable &x, const std::vector<Subscript> &subscripts,
                   Where where = Where::current());
/// `x` with `values` put where subscript() would read them. One Variable among the subscripts may
/// be a mask of booleans, if `values` is the same for all that it picks.
Variable set_subscript(const Variable &x, const std::vector<Subscript> &subscripts,
                       const Variable &values, Combine combine = Combine::Assign,
                       Where where = Where::current());

}  // namespace fleet::layers
