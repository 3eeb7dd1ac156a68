#include <algorithm>

#include "fleet/image_layers.h"
#include "frontends/composites/networks/parts.h"

namespace fleet::layers {
namespace {

using namespace parts;  // NOLINT(google-build-using-namespace)

Variable withMargins(const Variable &x, int dim, std::int64_t before, std::int64_t after,
                     double value) {
  SizeList sizes = x.sizes();
  const Size end = sizes[dim] + std::min<std::int64_t>(after, 0);
  const bool cuts = before < 0 || after < 0;
  std::vector<Variable> pieces = {cuts ? narrow(x, dim, std::max<std::int64_t>(-before, 0), end)
                                       : x};
  for (const auto &[place, count] : {std::pair(1, after), std::pair(0, before)}) {
    sizes[dim] = count;
    if (count > 0) pieces.insert(pieces.begin() + place, full(sizes, value, x.dtype()));
  }
  return pieces.size() == 1 ? pieces[0] : concat(pieces, dim);
}

Variable paddedAlong(const Variable &x, int dim, const Size &before, const Size &after,
                     PadMode mode, double value) {
  const Size side = sizeAlong(x, dim);
  const bool isFixed = before.is_fixed() && after.is_fixed();
  for (const Size &count : {before, after}) {
    constexpr std::int64_t kMost = std::numeric_limits<std::int32_t>::max();
    require(!count.is_fixed() || (count.fixed() >= -kMost && count.fixed() <= kMost),
            "cannot pad with {} positions", to_string(count));
  }
  if (isFixed && side.is_fixed()) {
    const auto [least, most] = std::minmax({before.fixed(), after.fixed()});
    const std::int64_t size = side.fixed();
    require(least > -size && size + least + std::min<std::int64_t>(most, 0) > 0 &&
                (mode != PadMode::Reflect || most < size),
            "cannot pad {} positions with {} and {}", size, before.fixed(), after.fixed());
  }
  if (isFixed && mode == PadMode::Constant)
    return withMargins(x, dim, before.fixed(), after.fixed(), value);

  Variable places = counting(side + before + after) - valueOf(before);
  const Operand last = valueOf(side - 1);
  if (mode == PadMode::Reflect) places = last - magnitude(last - magnitude(places));
  if (mode == PadMode::Replicate) places = bounded(places, 0, last);
  if (mode == PadMode::Circular) places = remainder(places, valueOf(side));
  const bool mayMiss = mode == PadMode::Reflect && !(isFixed && side.is_fixed());
  Variable y = gather(x, places, dim, mayMiss ? Bounds::Check : Bounds::Skip);
  if (mode != PadMode::Constant || value == 0) return y;
  const Variable isInside = equal(places, bounded(places, 0, last));
  return where(alignedAt(isInside, dim, rankOf(x)), y, value);
}

}  // namespace

Variable pad_with(const Variable &x, const SizeList &padding, PadMode mode, double value,
                  Where where) {
  return compose("pad", where, [&] {
    require(padding.size() == 2 * x.shape().size(),
            "shape {} needs two paddings for each dimension, not {}", shapeText(x),
            to_string(padding));
    Variable y = x;
    for (int dim = rankOf(x) - 1; dim >= 0; --dim) {
      const Size &before = padding[2 * dim];
      const Size &after = padding[2 * dim + 1];
      if (before != 0 || after != 0) y = paddedAlong(y, dim, before, after, mode, value);
    }
    return y;
  });
}

Variable pad(const Variable &x, const Shape &paddings, double value, Where where) {
  return pad_with(x, {paddings.begin(), paddings.end()}, PadMode::Constant, value, where);
}

}  // namespace fleet::layers
