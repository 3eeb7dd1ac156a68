// Products and distances.

#include "fleet/algebra_layers.h"
#include "fleet/creation_layers.h"
#include "fleet/indexing_layers.h"
#include "fleet/statistics_layers.h"
#include "frontends/composites/tensors/parts.h"

namespace fleet::layers {

using namespace parts;  // NOLINT(google-build-using-namespace)

Variable tensordot(const Variable &x, const Variable &y, const std::vector<int> &x_axes,
                   const std::vector<int> &y_axes, Where where) {
  return compose("tensordot", where, [&] {
    if (x_axes.size() != y_axes.size())
      refuse(fmt::format("{} axes cannot pair with {}", x_axes.size(), y_axes.size()));
    std::string left;
    std::string right;
    for (int dim = 0; dim < rankOf(x); ++dim) left += static_cast<char>('a' + dim);
    for (int dim = 0; dim < rankOf(y); ++dim) right += static_cast<char>('A' + dim);
    std::string result = left + right;
    const std::vector<int> ofX = distinctAxes(x_axes, rankOf(x));
    const std::vector<int> ofY = distinctAxes(y_axes, rankOf(y));
    for (std::size_t i = 0; i < ofX.size(); ++i) {
      std::erase(result, left[ofX[i]]);
      std::erase(result, std::exchange(right[ofY[i]], left[ofX[i]]));
    }
    return einsum(fmt::format("{},{}->{}", left, right, result), {x, y});
  });
}

Variable kron(const Variable &x, const Variable &y, Where where) {
  return compose("kron", where, [&] {
    SizeList outer;
    SizeList inner;
    SizeList joined;
    for (int axis = -std::max(rankOf(x), rankOf(y)); axis < 0; ++axis) {
      const Size blocks = axis < -rankOf(x) ? 1 : sizeAlong(x, axis);
      const Size block = axis < -rankOf(y) ? 1 : sizeAlong(y, axis);
      outer.insert(outer.end(), {blocks, 1});
      inner.insert(inner.end(), {1, block});
      joined.push_back(blocks * block);
    }
    return reshape_to(reshape_to(x, outer) * reshape_to(y, inner), joined);
  });
}

Variable cross(const Variable &x, const Variable &y, int axis, Where where) {
  return compose("cross", where, [&] {
    if (sizeAlong(x, axis) != 3 || sizeAlong(y, axis) != 3) {
      refuse(fmt::format("axis {} must have size 3, but the shapes are {} and {}", axis,
                         to_string(x.sizes()), to_string(y.sizes())));
    }
    return roll(x, 2, axis) * roll(y, 1, axis) - roll(x, 1, axis) * roll(y, 2, axis);
  });
}

Variable row_distances(const Variable &x, const Variable &y, double p, bool by_product,
                       Where where) {
  return compose("cdist", where, [&] {
    if (std::min(rankOf(x), rankOf(y)) < 2 || p < 0)
      refuse("the operands must hold matrices, and p cannot be negative");
    if (p != 2 || !by_product)
      return vector_norm(unsqueeze(x, -2) - unsqueeze(y, -3), p, {.dim = {-1}});
    const Variable squares =
        reduce_sum(square(x), {{-1}, true}) + unsqueeze(reduce_sum(square(y), {.dim = {-1}}), -2);
    return sqrt(elementwise_max(squares - 2 * matmul(x, y, {.transpose_y = true}), 0));
  });
}

Variable matrix_power(const Variable &x, std::int64_t n, Where where) {
  return compose("matrix_power", where, [&] {
    const Size side = sizeAlong(x, -1);
    if (sizeAlong(x, -2) != side)
      refuse(fmt::format("shape {} holds no square matrix", to_string(x.sizes())));
    if (n < 0) refuse("Fleet lacks the inverse of a matrix, and so its negative powers");
    if (n == 0) return broadcast_to(eye(side, side, x.dtype()), x.sizes());
    return bySquaring(x, n, [](const Variable &a, const Variable &b) { return matmul(a, b); });
  });
}

Variable covariance(const Variable &x, double correction, Where where) {
  return compose("cov", where, [&] {
    const Variable centred = x - reduce_mean(x, {{-1}, true});
    const Variable count = asType(valueOf(sizeAlong(x, -1)), x.dtype());
    return matmul(centred, centred, {.transpose_y = true}) / (count - correction);
  });
}

Variable correlation(const Variable &x, Where where) {
  return compose("corrcoef", where, [&] {
    const Variable centred = x - reduce_mean(x, {{-1}, true});
    const Variable units = centred / vector_norm(centred, 2, {{-1}, true});
    return clip(matmul(units, units, {.transpose_y = true}), -1, 1);
  });
}

}  // namespace fleet::layers
