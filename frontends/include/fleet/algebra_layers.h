#pragma once

// Products of vectors, matrices and tensors, and distances. A negative axis counts from the end.

#include "fleet/tensor_layers.h"

namespace fleet::layers {

/// Sums the products over pairs of axes. The other axes of `x` come first, and then those of `y`.
Variable tensordot(const Variable &x, const Variable &y, const std::vector<int> &x_axes,
                   const std::vector<int> &y_axes, Where where = Where::current());
/// Kronecker's product: a block for each element of `x`, which is that element times `y`.
Variable kron(const Variable &x, const Variable &y, Where where = Where::current());
/// The cross product of the vectors of size 3 along `axis`.
Variable cross(const Variable &x, const Variable &y, int axis, Where where = Where::current());
/// The p-norm of the difference between each row of `x` and each row of `y`. With `by_product` and
/// p = 2 it comes from a product of matrices, which is faster, and less exact for close rows.
Variable row_distances(const Variable &x, const Variable &y, double p = 2, bool by_product = false,
                       Where where = Where::current());
/// The product of `n` copies of each square matrix.
Variable matrix_power(const Variable &x, std::int64_t n, Where where = Where::current());
/// The covariance of the rows of a matrix, whose columns are observations. `correction` is taken
/// from their number.
Variable covariance(const Variable &x, double correction = 1, Where where = Where::current());
/// The same, divided by the rows' deviations.
Variable correlation(const Variable &x, Where where = Where::current());

}  // namespace fleet::layers
