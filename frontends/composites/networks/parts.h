#pragma once

// What the composed layers of networks share. Call these within a composition.

#include <fmt/format.h>

#include "fleet/compose.h"
#include "fleet/composite_layers.h"
#include "fleet/math_layers.h"
#include "fleet/network_layers.h"

namespace fleet::layers::parts {

template <typename... Args>
void require(bool holds, fmt::format_string<Args...> format, Args &&...args) {
  if (!holds) refuse(fmt::format(format, std::forward<Args>(args)...));
}

inline int rankOf(const Variable &x) { return static_cast<int>(x.shape().size()); }
inline std::string shapeText(const Variable &x) { return to_string(x.sizes()); }
inline Size sizeAlong(const Variable &x, int axis) { return x.sizes()[axis_in(axis, rankOf(x))]; }

/// Refuses a tensor that does not hold floats. `what` is its role, such as "the input".
void requireFloats(const Variable &x, const char *what = "the input");
/// Also refuses another rank. `form` says what the tensor should be.
void requireFloats(const Variable &x, const char *what, int rank, const char *form);
/// Integers as int64. Refuses other types.
Variable integers(const Variable &x, const char *what);
/// Refuses a size that is open.
std::int64_t fixedAlong(const Variable &x, int axis);

/// `x` as `dtype`, with no layer if it has that type.
Variable as(const Variable &x, DType dtype);
/// A size as a number, or as a scalar of `dtype` if it is open.
Operand valueOf(const Size &size, DType dtype = DType::Int64);
/// The vector 0, 1, ... of `count` numbers.
Variable counting(const Size &count, DType dtype = DType::Int64);
/// `x` with dimensions of size 1 after its own, so that its first lines up with `axis` of `rank`.
Variable alignedAt(const Variable &x, int axis, int rank);
/// `values`, which has one element for each position of `x` along `axis`, to broadcast to `x`.
Variable oneForEach(const Variable &values, const char *what, const Variable &x, int axis);
/// `x` with the given scale and bias for each channel.
Variable scaledByChannel(Variable x, const MaybeVariable &scale, const MaybeVariable &bias);
/// `x` with the value of `value`, and its own gradient.
Variable withValue(const Variable &x, const Variable &value);
/// `x` within [low, high], for any type.
Variable bounded(const Variable &x, const Operand &low, const Operand &high);

}  // namespace fleet::layers::parts
