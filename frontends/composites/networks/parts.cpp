#include "frontends/composites/networks/parts.h"

namespace fleet::layers::parts {

void requireFloats(const Variable &x, const char *what) {
  if (!is_float(x.dtype()))
    refuse_dtype(fmt::format("{} must hold floats, not {}", what, to_string(x.dtype())));
}

void requireFloats(const Variable &x, const char *what, int rank, const char *form) {
  requireFloats(x, what);
  require(rankOf(x) == rank, "{} must be {}, not {}", what, form, shapeText(x));
}

Variable integers(const Variable &x, const char *what) {
  if (is_float(x.dtype()) || x.dtype() == DType::Bool)
    refuse_dtype(fmt::format("{} must be int64 or int32, not {}", what, to_string(x.dtype())));
  return as(x, DType::Int64);
}

std::int64_t fixedAlong(const Variable &x, int axis) {
  const Size size = sizeAlong(x, axis);
  require(size.is_fixed(), "dimension {} of {} must have a fixed size", axis, shapeText(x));
  return size.fixed();
}

Variable as(const Variable &x, DType dtype) { return x.dtype() == dtype ? x : cast(x, dtype); }

Operand valueOf(const Size &size, DType dtype) {
  if (size.is_fixed()) return static_cast<double>(size.fixed());
  return as(size_value(size), dtype);
}

Variable counting(const Size &count, DType dtype) { return as(iota({count}, 0), dtype); }

Variable alignedAt(const Variable &x, int axis, int rank) {
  SizeList sizes = x.sizes();
  sizes.resize(rank - axis, 1);
  return rankOf(x) == rank - axis ? x : reshape_to(x, sizes);
}

Variable oneForEach(const Variable &values, const char *what, const Variable &x, int axis) {
  const Size count = sizeAlong(x, axis);
  require(product(values.sizes()) == count, "{} must have {} elements, but is {}", what,
          to_string(count), shapeText(values));
  const Variable vector = rankOf(values) == 1 ? values : reshape_to(values, {count});
  return alignedAt(as(vector, x.dtype()), axis_in(axis, rankOf(x)), rankOf(x));
}

Variable scaledByChannel(Variable x, const MaybeVariable &scale, const MaybeVariable &bias) {
  if (scale) x = x * oneForEach(*scale, "the weight", x, 1);
  return bias ? x + oneForEach(*bias, "the bias", x, 1) : x;
}

Variable withValue(const Variable &x, const Variable &value) {
  return detach(value) + (x - detach(x));
}

Variable bounded(const Variable &x, const Operand &low, const Operand &high) {
  return elementwise_min(elementwise_max(x, low), high);
}

}  // namespace fleet::layers::parts
