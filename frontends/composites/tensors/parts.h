#pragma once

// Small steps that the composed functions of tensors share.

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "fleet/compose.h"
#include "fleet/composite_layers.h"
#include "fleet/math_layers.h"

namespace fleet::layers::parts {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

inline int rankOf(const Variable &x) { return static_cast<int>(x.shape().size()); }
inline Size sizeAlong(const Variable &x, int axis) { return x.sizes()[axis_in(axis, rankOf(x))]; }

/// layers::where(), whose name is also that of each layer's last argument.
inline Variable pick(const Variable &condition, const Operand &x, const Operand &y) {
  return where(condition, x, y);
}

/// A number becomes a scalar, and a variable is cast.
inline Variable asType(const Operand &x, DType dtype) {
  return x.variable ? cast(*x.variable, dtype) : full({}, x.number, dtype);
}

/// An int64 scalar.
inline Operand valueOf(const Size &size) {
  return size.is_fixed() ? Operand(static_cast<double>(size.fixed())) : size_value(size);
}

/// The numbers below `count` along `axis` of `rank` dimensions, of which the others have size 1.
inline Variable countAlong(const Size &count, int axis, int rank) {
  SizeList sizes(rank, 1);
  sizes[axis_in(axis, rank)] = count;
  return iota(sizes, axis);
}

/// `x`, with no gradient where `condition` holds, even if NaN flows back to it there.
inline Variable flatWhere(const Variable &condition, const Variable &x) {
  return pick(condition, detach(x), x);
}

/// `first(x)` where `condition` holds, and `second(x)` elsewhere. Neither function spoils the
/// gradient where the other applies.
template <typename First, typename Second>
Variable piecewise(const Variable &condition, const Variable &x, const First &first,
                   const Second &second) {
  const Variable inside = first(pick(condition, x, detach(x)));
  return pick(condition, inside, second(flatWhere(condition, x)));
}

/// The coefficients begin with the constant one, and there are two or more.
inline Variable polynomial(const Variable &x, const std::vector<double> &coefficients) {
  Variable sum = x * coefficients.back();
  for (std::size_t i = coefficients.size() - 2; i > 0; --i) sum = (sum + coefficients[i]) * x;
  return sum + coefficients.front();
}

/// Composes `function` of `x`, which it computes in float32. Half floats get their type back.
template <typename Function>
Variable inFloat32(const char *kind, const Where &where, const Variable &x,
                   const Function &function) {
  return compose(kind, where, [&] {
    const Variable result = function(cast(x, DType::Float32));
    return is_float(x.dtype()) ? cast(result, x.dtype()) : result;
  });
}

/// Combines `n` copies of `x` by `times`, in about log₂ n steps. `n` is positive.
template <typename Times>
Variable bySquaring(const Variable &x, std::int64_t n, const Times &times) {
  if (n == 1) return x;
  const Variable half = bySquaring(x, n / 2, times);
  const Variable even = times(half, half);
  return n % 2 == 0 ? even : times(even, x);
}

/// The numbers from 0 of `axes`, in their order. Refuses an axis that is named twice.
inline std::vector<int> distinctAxes(const std::vector<int> &axes, int rank) {
  std::vector<int> dims;
  for (const int axis : axes) {
    const int dim = axis_in(axis, rank);
    if (std::ranges::count(dims, dim) > 0) refuse(fmt::format("axis {} is named twice", dim));
    dims.push_back(dim);
  }
  return dims;
}

}  // namespace fleet::layers::parts
