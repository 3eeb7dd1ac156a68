#pragma once

// What the layers over images share. Call these within a composition.

#include "fleet/image_layers.h"
#include "frontends/composites/networks/parts.h"

namespace fleet::layers::parts {

/// The dimensions of `x` after its batch and its channels. Refuses a tensor that lacks `count` of
/// them.
SizeList sidesOf(const Variable &x, std::size_t count);
/// The batch and the channels of `x`, and then `sides`.
SizeList withSides(const Variable &x, const SizeList &sides);
/// Refuses a side that is fixed, and empty or too long.
void requireSides(const SizeList &sides);

/// `sliding` with an entry for each side of `window`. Refuses what no window can do.
Sliding completed(Sliding sliding, const Shape &window);
/// The windows along each of `sides`.
SizeList windowCounts(const SizeList &sides, const Shape &window, const Sliding &sliding);
/// [taps, windows]: the position along `side` of each tap of each of `count` windows.
Variable tapPositions(const Size &count, std::size_t side, const Shape &window,
                      const Sliding &sliding);
/// `x` with its sides padded with `value`.
Variable paddedSides(const Variable &x, SizeList padding, double value = 0);

/// Reads `pixels`, whose last dimension is the flattened `sides`, at points with a tensor of
/// `coordinates` for each side. It interpolates linearly, or takes the `nearest` pixel, and there
/// are zeros outside. The coordinates have the rank of `pixels`.
Variable sampleAt(const Variable &pixels, const SizeList &sides,
                  const std::vector<Variable> &coordinates, bool nearest = false);

}  // namespace fleet::layers::parts
