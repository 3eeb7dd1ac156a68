#pragma once

// Reductions, order and running results along axes. A negative axis counts from the end.

#include "fleet/tensor_layers.h"

namespace fleet::layers {

//===-- Reductions --------------------------------------------------------------------------===//

Variable reduce_prod(const Variable &x, const ReduceOptions &options = {},
                     Where where = Where::current());
/// The values of reduce_max() and reduce_min(). There, equal extremes share the gradient. Here each
/// gets all of it, as in Paddle's `max` and `min`.
Variable reduce_max_to_each(const Variable &x, const ReduceOptions &options = {},
                            Where where = Where::current());
Variable reduce_min_to_each(const Variable &x, const ReduceOptions &options = {},
                            Where where = Where::current());
/// Whether all elements, and whether any, differ from 0.
Variable reduce_all(const Variable &x, const ReduceOptions &options = {},
                    Where where = Where::current());
Variable reduce_any(const Variable &x, const ReduceOptions &options = {},
                    Where where = Where::current());
/// log Σ exp(x), without overflow.
Variable log_sum_exp(const Variable &x, const ReduceOptions &options = {},
                     Where where = Where::current());
/// The sum and the mean of the elements that are not NaN.
Variable nan_sum(const Variable &x, const ReduceOptions &options = {},
                 Where where = Where::current());
Variable nan_mean(const Variable &x, const ReduceOptions &options = {},
                  Where where = Where::current());
/// The sum of the squared distances from the mean, divided by their number less `correction`,
/// or by 1 if that is more.
Variable variance(const Variable &x, double correction = 1, const ReduceOptions &options = {},
                  Where where = Where::current());
/// (Σ |x|ᵖ)^(1/p). For p = 0 it counts what is not 0, and for p = ±∞ it is the largest or the least
/// magnitude. Its gradient at a vector of zeros is 0.
Variable vector_norm(const Variable &x, double p = 2, const ReduceOptions &options = {},
                     Where where = Where::current());
/// Scales each slice along `axis` whose norm is above `max_norm` down to that norm.
Variable renorm(const Variable &x, double p, int axis, double max_norm,
                Where where = Where::current());

//===-- Order -------------------------------------------------------------------------------===//
// NaN sorts last. Functions that return two tensors give elements and their int64
// positions.

/// The first position of the largest element along `axis`, or of the least, or else of a NaN.
/// The axis is dropped.
Variable arg_extreme(const Variable &x, int axis, bool largest, Where where = Where::current());
/// The elements in order, or the first `count` of those.
std::vector<Variable> sort(const Variable &x, int axis, bool descending = false,
                           const std::optional<Size> &count = {}, Where where = Where::current());
/// The least element but `k` - 1. The axis keeps a size of 1.
std::vector<Variable> kth_value(const Variable &x, std::int64_t k, int axis,
                                Where where = Where::current());
/// The least of the most frequent elements, at its last position. The axis keeps a size of 1.
std::vector<Variable> mode(const Variable &x, int axis, Where where = Where::current());
/// The element at `share` of the way through the sorted ones, interpolated linearly. It is NaN if
/// any element is, unless `skip_nan`.
Variable quantile(const Variable &x, double share, bool skip_nan = false,
                  const ReduceOptions &options = {}, Where where = Where::current());
/// For each of `values`, how many elements in the last dimension of `sorted` are below it, or with
/// `right` not above it. `sorted` is a vector, or has the other dimensions of `values`.
Variable search_sorted(const Variable &sorted, const Variable &values, bool right = false,
                       Where where = Where::current());
/// The int64 number of elements in each of `bins` equal parts of [min, max]. If those bounds are
/// equal, they are the least and the largest element.
Variable histogram(const Variable &x, std::int64_t bins, double min = 0, double max = 0,
                   Where where = Where::current());

//===-- Running results ---------------------------------------------------------------------===//

/// The largest element so far, or the least, and the last position at which it stood.
std::vector<Variable> running_extreme(const Variable &x, int axis, bool largest,
                                      Where where = Where::current());
/// Each element less the one before it.
Variable difference(const Variable &x, int axis, Where where = Where::current());
/// The area of the trapezoid between each two neighbours of `y`, which are `widths` apart.
Variable trapezoids(const Variable &y, const Operand &widths, int axis,
                    Where where = Where::current());

}  // namespace fleet::layers
