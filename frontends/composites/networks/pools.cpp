#include <algorithm>

#include "frontends/composites/networks/windows.h"

namespace fleet::layers {
namespace {

using namespace parts;  // NOLINT(google-build-using-namespace)

/// The cells of an adaptive pool along one side.
struct Cells {
  Variable positions;  ///< [taps, cells]. A short cell's last taps lie past its end.
  Variable ends;       ///< [cells]
};

Cells cellsOf(const Size &side, const Size &count) {
  require(count.is_fixed(), "cannot pool {} pixels to the open size {}", to_string(side),
          to_string(count));
  const Operand pixels = valueOf(side);
  const Operand cells = valueOf(count);
  const Variable scaled = counting(count) * pixels;
  const Variable starts = floor_divide(scaled, cells);
  const Size taps = (side + count + count - 2) / count;
  return {iota({taps, count}, 0) + starts, floor_divide(scaled + pixels + cells - 1, cells)};
}

/// The window that cuts each of `from` into the equal cells of `to`, if pool() has one.
std::optional<Shape> evenCells(const SizeList &from, const SizeList &to) {
  constexpr std::int64_t kMostTaps = 1024;
  Shape window;
  for (std::size_t i = 0; i < from.size(); ++i) {
    if (!from[i].is_fixed() || !to[i].is_fixed() || from[i].fixed() % to[i].fixed() != 0)
      return std::nullopt;
    window.push_back(from[i].fixed() / to[i].fixed());
  }
  if (product({window.begin(), window.end()}).fixed() > kMostTaps) return std::nullopt;
  return window;
}

}  // namespace

Variable padded_pool(const Variable &x, PoolType type, const Shape &window, const Sliding &sliding,
                     bool ceil_mode, bool exclusive, Where where) {
  return compose("pool", where, [&] {
    requireFloats(x);
    SizeList counted = sidesOf(x, window.size());
    require(sliding.dilations.empty(), "a pool has no dilations");
    const Sliding all = completed(sliding, window);
    Shape even;
    for (std::size_t i = 0; i < window.size(); ++i) {
      const Size &before = all.padding[2 * i];
      if (before.is_fixed() && before == all.padding[2 * i + 1]) even.push_back(before.fixed());
    }
    if (even.size() == window.size())
      return pool(x, type, window, {all.strides, even, ceil_mode, exclusive});

    const auto pooled = [&](const Variable &images, const SizeList &padding) {
      const double nothing = type == PoolType::Max ? -std::numeric_limits<double>::infinity() : 0;
      return pool(paddedSides(images, padding, nothing), type, window,
                  {all.strides, {}, ceil_mode});
    };
    Variable y = pooled(x, all.padding);
    if (type == PoolType::Max) return y;
    SizeList uncounted = all.padding;
    for (std::size_t i = 0; !exclusive && i < window.size(); ++i) {
      const Size before = std::exchange(uncounted[2 * i], 0);
      counted[i] = counted[i] + before * 2;
      uncounted[2 * i + 1] = uncounted[2 * i + 1] - before;
    }
    counted.insert(counted.begin(), 2, 1);
    return y / pooled(full(counted, 1, x.dtype()), uncounted);
  });
}

Variable adaptive_pool(const Variable &x, PoolType type, const SizeList &sides, Where where) {
  return compose("adaptive_pool", where, [&] {
    requireFloats(x);
    const SizeList from = sidesOf(x, sides.size());
    requireSides(sides);
    ReduceOptions whole{.keep_dim = true};
    bool onlyReduces = true;
    for (std::size_t i = 0; i < sides.size(); ++i) {
      if (sides[i] == 1) whole.dim.push_back(static_cast<int>(i) + 2);
      onlyReduces = onlyReduces && (sides[i] == 1 || sides[i] == from[i]);
    }
    if (onlyReduces && !whole.dim.empty())
      return type == PoolType::Max ? reduce_max(x, whole) : reduce_mean(x, whole);
    if (const std::optional<Shape> window = evenCells(from, sides))
      return pool(x, type, *window, {*window});
    if (type == PoolType::Max) {
      const Variable best = flatten(pool_positions(x, sides), 2);
      return reshape_to(gather_along(flatten(x, 2), best, 2, Bounds::Skip), withSides(x, sides));
    }
    Variable y = x;
    for (int dim = 2; dim < rankOf(x); ++dim) {
      if (sides[dim - 2] == from[dim - 2]) continue;
      const auto [positions, ends] = cellsOf(from[dim - 2], sides[dim - 2]);
      const Variable isInside = less_than(positions, ends);
      const Variable taps = gather(y, layers::where(isInside, positions, -1), dim, Bounds::Skip);
      const Variable counts = cast(reduce_sum(isInside, {{0}}), x.dtype());
      y = reduce_sum(taps, {{dim}}) / alignedAt(counts, dim, rankOf(x));
    }
    return y;
  });
}

Variable adaptive_pool2d(const Variable &input, Size2d size, PoolType type, Where where) {
  return adaptive_pool(input, type, {size.height, size.width}, where);
}

Variable pool_positions(const Variable &x, const SizeList &sides, const Shape &window,
                        const Sliding &sliding, Where where) {
  return compose("pool_positions", where, [&] {
    const SizeList from = sidesOf(x, sides.size());
    if (!window.empty()) sidesOf(x, window.size());
    const Sliding all = completed(sliding, window);
    Variable values = detach(x);
    Variable places =
        broadcast_to(reshape_to(counting(product(from), DType::Int32), from), x.sizes());
    // The last side goes first, so that the first row wins a tie.
    for (int dim = rankOf(x) - 1; dim >= 2; --dim) {
      const std::size_t side = dim - 2;
      if (window.empty() && sides[side] == from[side]) continue;
      // A tap outside of its window reads the nearest pixel inside again.
      const Variable taps = [&] {
        if (!window.empty())
          return bounded(tapPositions(sides[side], side, window, all), 0, valueOf(from[side] - 1));
        const Cells cells = cellsOf(from[side], sides[side]);
        return elementwise_min(cells.positions, cells.ends - 1);
      }();
      const Variable candidates = gather(values, taps, dim, Bounds::Skip);
      values = reduce_max(candidates, {{dim}});
      const Variable loses = less_than(candidates, unsqueeze(values, dim));
      places = reduce_min(layers::where(loses, std::numeric_limits<std::int32_t>::max(),
                                        gather(places, taps, dim, Bounds::Skip)),
                          {{dim}});
    }
    return places;
  });
}

Variable unpool(const Variable &x, const Variable &positions, const SizeList &sides, Where where) {
  return compose("unpool", where, [&] {
    sidesOf(x, sides.size());
    requireSides(sides);
    require(positions.shape() == x.shape(), "the indices must be {}, not {}", shapeText(x),
            shapeText(positions));
    const Variable places = flatten(integers(positions, "the indices"), 2);
    const Variable zeros = full(withSides(x, {product(sides)}), 0, x.dtype());
    const auto put = [&](Combine combine) {
      return scatter_along(zeros, places, flatten(x, 2), 2, combine, Bounds::Check);
    };
    // Windows that overlap may share a position. It holds one element, and all get its gradient.
    const Variable sums = put(Combine::Add);
    return reshape_to(withValue(sums, put(Combine::Assign)), withSides(x, sides));
  });
}

}  // namespace fleet::layers
