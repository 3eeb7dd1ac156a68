#include "frontends/composites/networks/windows.h"

#include <algorithm>

namespace fleet::layers::parts {

SizeList sidesOf(const Variable &x, std::size_t count) {
  const SizeList sizes = x.sizes();
  require(count >= 1 && count <= 3 && sizes.size() == count + 2,
          "the input must have a batch, channels and {} more dimensions, but is {}", count,
          to_string(sizes));
  return {sizes.begin() + 2, sizes.end()};
}

SizeList withSides(const Variable &x, const SizeList &sides) {
  SizeList sizes = {sizeAlong(x, 0), sizeAlong(x, 1)};
  sizes.insert(sizes.end(), sides.begin(), sides.end());
  return sizes;
}

void requireSides(const SizeList &sides) {
  constexpr std::int64_t kLongestSide = 1 << 24;  // A float can name each pixel.
  for (const Size &side : sides)
    require(!side.is_fixed() || (side.fixed() > 0 && side.fixed() <= kLongestSide),
            "the size {} has a side below 1 or above 2^24", to_string(sides));
}

Sliding completed(Sliding sliding, const Shape &window) {
  constexpr std::int64_t kLargest = 1 << 20;
  const std::size_t count = window.size();
  if (sliding.strides.empty()) sliding.strides.assign(count, 1);
  if (sliding.dilations.empty()) sliding.dilations.assign(count, 1);
  if (sliding.padding.empty()) sliding.padding.resize(2 * count);
  for (const auto &[what, numbers] : {std::pair("window", window),
                                      {"strides", sliding.strides},
                                      {"dilations", sliding.dilations}}) {
    const auto isValid = [&](std::int64_t number) { return number >= 1 && number <= kLargest; };
    require(numbers.size() == count && std::ranges::all_of(numbers, isValid),
            "the {} must be {} numbers from 1 to {}, not {}", what, count, kLargest,
            to_string(numbers));
  }
  const auto isValid = [&](const Size &size) {
    return !size.is_fixed() || (size.fixed() >= 0 && size.fixed() <= kLargest);
  };
  require(sliding.padding.size() == 2 * count && std::ranges::all_of(sliding.padding, isValid),
          "the padding must be {} numbers from 0 to {}, not {}", 2 * count, kLargest,
          to_string(sliding.padding));
  return sliding;
}

SizeList windowCounts(const SizeList &sides, const Shape &window, const Sliding &sliding) {
  SizeList counts;
  for (std::size_t i = 0; i < sides.size(); ++i) {
    const Size padded = sides[i] + sliding.padding[2 * i] + sliding.padding[2 * i + 1];
    const Size room = padded - (window[i] - 1) * sliding.dilations[i] - 1;
    require(!room.is_fixed() || room.fixed() >= 0, "the window {} does not fit in {}",
            to_string(window), to_string(sides));
    counts.push_back(room / sliding.strides[i] + 1);
  }
  return counts;
}

Variable tapPositions(const Size &count, std::size_t side, const Shape &window,
                      const Sliding &sliding) {
  const SizeList sizes = {window[side], count};
  const Variable starts = iota(sizes, 1) * valueOf(sliding.strides[side]);
  const Variable taps = iota(sizes, 0) * valueOf(sliding.dilations[side]);
  return starts + taps - valueOf(sliding.padding[2 * side]);
}

Variable paddedSides(const Variable &x, SizeList padding, double value) {
  padding.insert(padding.begin(), 4, 0);
  return pad_with(x, padding, PadMode::Constant, value);
}

Variable sampleAt(const Variable &pixels, const SizeList &sides,
                  const std::vector<Variable> &coordinates, bool nearest) {
  struct Corner {
    Operand position = 0;  ///< Negative if the corner is outside.
    Operand weight = 1;
  };
  std::vector<Corner> corners(1);
  for (std::size_t i = 0; i < sides.size(); ++i) {
    const Variable &place = coordinates[i];
    const Variable low = detach(floor(nearest ? place + 0.5 : place));
    const Variable share = place - low;
    // The bounds keep a far point within the integers.
    const Variable first = cast(bounded(low, -2, valueOf(sides[i], DType::Float32)), DType::Int64);
    const Operand side = valueOf(sides[i]);
    std::vector<Corner> more;
    for (int step = 0; step < (nearest ? 1 : 2); ++step) {
      const Variable own = first + step;
      const Variable isInside = bitwise_and(greater_equal(own, 0), less_than(own, side));
      const Variable weight = step == 0 ? 1 - share : share;
      for (const Corner &corner : corners) {
        const Variable position = i == 0 ? own : corner.position * side + own;
        more.push_back({where(isInside, position, -1), corner.weight * weight});
      }
    }
    corners = more;
  }
  MaybeVariable total;
  for (const Corner &corner : corners) {
    Variable term = gather_along(pixels, *corner.position.variable, -1, Bounds::Skip);
    if (!nearest) term = term * as(*corner.weight.variable, pixels.dtype());
    total = total ? *total + term : term;
  }
  return *total;
}

}  // namespace fleet::layers::parts
