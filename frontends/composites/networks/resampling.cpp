// Reading images between their pixels.

#include <algorithm>

#include "frontends/composites/networks/windows.h"

namespace fleet::layers {
namespace {

using namespace parts;  // NOLINT(google-build-using-namespace)

/// The old pixels for each new one. It is a float, as in Paddle and PyTorch, whose rounding decides
/// at a pixel's edge.
Operand stepOf(Size from, Size to, bool alignCorners) {
  if (alignCorners) {
    from = from - 1;
    to = to - 1;
  }
  if (to == 0) return 0;
  if (from.is_fixed() && to.is_fixed())
    return static_cast<double>(from.fixed()) / static_cast<double>(to.fixed());
  const Operand old = valueOf(from, DType::Float32);
  return old / elementwise_max(valueOf(to, DType::Float32), 1);
}

/// How often a nearest interpolation repeats each pixel, or 0 if it does something else.
std::int64_t repeatsOf(const Size &from, const Size &to, std::optional<double> step) {
  constexpr std::int64_t kMostRepeats = 40;  // A float's 1 / 41 falls short, and shifts the pixels.
  for (std::int64_t count = 1; count <= kMostRepeats; ++count) {
    const double own = 1 / static_cast<double>(count);
    if (from * count == to && step.value_or(own) == own) return count;
  }
  return 0;
}

Variable repeatedPixels(const Variable &x, const Shape &counts, const SizeList &sides) {
  SizeList apart = withSides(x, {});
  SizeList copies = apart;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    apart.insert(apart.end(), {x.sizes()[2 + i], 1});
    copies.insert(copies.end(), {x.sizes()[2 + i], counts[i]});
  }
  return reshape_to(broadcast_to(reshape_to(x, apart), copies), withSides(x, sides));
}

/// The weights of the four pixels around a point that lies `share` past the second.
std::vector<Variable> cubicWeights(const Variable &share) {
  constexpr double kA = -0.75;
  const auto inner = [](const Variable &d) { return ((kA + 2) * d - (kA + 3)) * d * d + 1; };
  const auto outer = [](const Variable &d) { return (((d - 5) * d + 8) * d - 4) * kA; };
  return {outer(share + 1), inner(share), inner(1 - share), outer(2 - share)};
}

Variable resampledAlong(const Variable &x, int dim, const Size &to, const Operand &step,
                        const InterpolateOptions &options) {
  const Operand last = valueOf(sizeAlong(x, dim) - 1, DType::Float32);
  const auto read = [&](const Variable &pixel) {
    return gather(x, cast(bounded(pixel, 0, last), DType::Int64), dim, Bounds::Skip);
  };
  const Variable targets = counting(to, DType::Float32);
  if (options.mode == Interpolation::Nearest)
    return read(floor(targets * step + (options.align_corners ? 0.5 : 0)));

  const double shift = options.half_pixel && !options.align_corners ? 0.5 : 0;
  const Variable place = (targets + shift) * step - shift;
  const Variable low = floor(place);
  const Variable share = place - low;
  const bool isCubic = options.mode == Interpolation::Cubic;
  MaybeVariable total;
  int tap = isCubic ? -1 : 0;
  for (const Variable &weight : isCubic ? cubicWeights(share) : std::vector{1 - share, share}) {
    const Variable pixels = read(low + tap++);
    const Variable term = pixels * alignedAt(as(weight, x.dtype()), dim, rankOf(x));
    total = total ? *total + term : term;
  }
  return *total;
}

/// The place in pixels of a `coordinate` from -1 to 1.
Variable placeOf(const Variable &coordinate, const Size &side, Outside outside, bool alignCorners) {
  const Operand span = valueOf(alignCorners ? side - 1 : side, DType::Float32);
  Variable share = (coordinate + 1) * 0.5;
  if (outside == Outside::Reflection) share = abs(share - 2 * detach(floor(share * 0.5 + 0.5)));
  const Variable place = share * span - (alignCorners ? 0 : 0.5);
  return outside == Outside::Zeros ? place : bounded(place, 0, valueOf(side - 1, DType::Float32));
}

}  // namespace

Variable interpolate(const Variable &x, const SizeList &sides, const InterpolateOptions &options,
                     Where where) {
  return compose("interpolate", where, [&] {
    if (options.mode != Interpolation::Nearest) requireFloats(x);
    const SizeList from = sidesOf(x, sides.size());
    requireSides(sides);
    std::vector<std::optional<double>> steps = options.steps;
    steps.resize(sides.size());
    Shape repeats;
    for (std::size_t i = 0; i < sides.size(); ++i)
      repeats.push_back(repeatsOf(from[i], sides[i], steps[i]));
    if (options.mode == Interpolation::Nearest && !options.align_corners &&
        std::ranges::count(repeats, 0) == 0)
      return repeatedPixels(x, repeats, sides);

    Variable y = x;
    for (int dim = rankOf(x) - 1; dim >= 2; --dim) {
      const std::size_t i = dim - 2;
      if (repeats[i] == 1) continue;
      const Operand step =
          steps[i] ? Operand(*steps[i]) : stepOf(from[i], sides[i], options.align_corners);
      y = resampledAlong(y, dim, sides[i], step, options);
    }
    return y;
  });
}

Variable resize(const Variable &input, Size2d size, const ResizeOptions &options, Where where) {
  const auto mode = options.bilinear ? Interpolation::Linear : Interpolation::Nearest;
  return interpolate(input, {size.height, size.width},
                     {mode, options.align_corners, options.half_pixel}, where);
}

Variable grid_sample(const Variable &x, const Variable &grid, bool nearest, Outside outside,
                     bool align_corners, Where where) {
  return compose("grid_sample", where, [&] {
    requireFloats(x);
    requireFloats(grid, "the grid");
    const int count = rankOf(x) - 2;
    require(rankOf(grid) == rankOf(x) && count > 0 && sizeAlong(grid, -1) == count,
            "an input of {} cannot be read at a grid of {}", shapeText(x), shapeText(grid));
    const SizeList sides = sidesOf(x, count);
    const SizeList sizes = grid.sizes();
    const SizeList points(sizes.begin() + 1, sizes.end() - 1);
    std::vector<Variable> places;
    for (int i = 0; i < count; ++i) {
      const Variable own = as(narrow(grid, -1, count - 1 - i, count - i), DType::Float32);
      places.push_back(placeOf(reshape_to(own, {sizes[0], 1, product(points)}), sides[i], outside,
                               align_corners));
    }
    return reshape_to(sampleAt(flatten(x, 2), sides, places, nearest), withSides(x, points));
  });
}

Variable affine_grid(const Variable &theta, const SizeList &sides, bool align_corners,
                     Where where) {
  return compose("affine_grid", where, [&] {
    requireFloats(theta, "theta", 3, "[batch, 2, 3] or [batch, 3, 4]");
    const int count = static_cast<int>(sides.size());
    require(sizeAlong(theta, 1) == count && sizeAlong(theta, 2) == count + 1,
            "theta must be [batch, {}, {}], not {}", count, count + 1, shapeText(theta));
    requireSides(sides);
    SizeList sizes(count + 2, 1);
    sizes.front() = sizeAlong(theta, 0);
    sizes.back() = count;
    const auto column = [&](int j) { return reshape_to(narrow(theta, 2, j, j + 1), sizes); };
    Variable grid = column(count);
    for (int i = 0; i < count; ++i) {
      const Variable pixels = counting(sides[i], DType::Float32);
      const Operand step = stepOf(align_corners ? 3 : 2, sides[i], align_corners);
      const Variable regular = (pixels + (align_corners ? 0 : 0.5)) * step - 1;
      const Variable factors = column(count - 1 - i);
      grid = grid + factors * alignedAt(as(regular, theta.dtype()), 1 + i, count + 2);
    }
    return grid;
  });
}

}  // namespace fleet::layers
