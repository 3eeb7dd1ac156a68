#pragma once

// Layers over [batch, channels, ...] with 1, 2 or 3 further dimensions, the sides. Sides may be
// open. A `padding` has two sizes for each side: the positions before it, and those after it.

#include "fleet/network_layers.h"

namespace fleet::layers {

/// How a window slides. Each list has an entry for each side, and an empty one means ones or zeros.
struct Sliding {
  Shape strides;
  SizeList padding;
  Shape dilations;
};

//===-- Convolutions ------------------------------------------------------------------------===//

/// convolution(), and then a bias for each output channel.
Variable conv(const Variable &x, const Variable &filter, const MaybeVariable &bias = {},
              const Sliding &sliding = {}, std::int64_t groups = 1, Where where = Where::current());
/// transposed_convolution() likewise. Its result grows by `output_padding`, or to `sides`.
Variable conv_transpose(const Variable &x, const Variable &filter, const MaybeVariable &bias = {},
                        const Sliding &sliding = {}, std::int64_t groups = 1,
                        const Shape &output_padding = {}, const SizeList &sides = {},
                        Where where = Where::current());
/// A conv() of images that reads each tap at an offset, and weighs it by `mask`. `offsets` is
/// [batch, sets × taps × 2, rows, columns], with the row's offset first, and `mask` has no × 2.
/// Each of the sets serves a run of the channels.
Variable deformable_convolution(const Variable &x, const Variable &offsets,
                                const MaybeVariable &mask, const Variable &filter,
                                const MaybeVariable &bias = {}, const Sliding &sliding = {},
                                std::int64_t groups = 1, Where where = Where::current());

/// The windows of `x` as columns: [batch, channels × taps, windows].
Variable unfold(const Variable &x, const Shape &window, const Sliding &sliding = {},
                Where where = Where::current());
/// Adds such columns up to an image with these `sides`.
Variable fold(const Variable &columns, const SizeList &sides, const Shape &window,
              const Sliding &sliding = {}, Where where = Where::current());

//===-- Pools -------------------------------------------------------------------------------===//

/// pool() with any padding. Unless `exclusive`, an average counts the padding before a side, and at
/// most as many positions after it.
Variable padded_pool(const Variable &x, PoolType type, const Shape &window, const Sliding &sliding,
                     bool ceil_mode = false, bool exclusive = true, Where where = Where::current());
/// Pools to `sides`. Cell i of n covers the pixels from ⌊i × side / n⌋ up to ⌈(i + 1) × side / n⌉.
Variable adaptive_pool(const Variable &x, PoolType type, const SizeList &sides,
                       Where where = Where::current());
/// For each window of a pool whose result has `sides`, the int32 position of its first largest
/// element among the flattened sides of `x`. An empty `window` stands for adaptive_pool()'s cells.
Variable pool_positions(const Variable &x, const SizeList &sides, const Shape &window = {},
                        const Sliding &sliding = {}, Where where = Where::current());
/// Puts the elements of `x` at such `positions` in zeros with these `sides`.
Variable unpool(const Variable &x, const Variable &positions, const SizeList &sides,
                Where where = Where::current());

//===-- Padding and resampling --------------------------------------------------------------===//

enum class PadMode : std::uint8_t { Constant, Reflect, Replicate, Circular };
/// Pads a tensor of any rank. `padding` has two sizes for every dimension, and a negative one cuts.
Variable pad_with(const Variable &x, const SizeList &padding, PadMode mode = PadMode::Constant,
                  double value = 0, Where where = Where::current());

enum class Interpolation : std::uint8_t { Nearest, Linear, Cubic };
struct InterpolateOptions {
  Interpolation mode = Interpolation::Nearest;
  bool align_corners = false;
  /// Lines up the centres of pixels. `Nearest` and `align_corners` do not heed it.
  bool half_pixel = true;
  /// For each side, the old pixels for each new one, if that is not the ratio of the sizes.
  std::vector<std::optional<double>> steps;
};
Variable interpolate(const Variable &x, const SizeList &sides,
                     const InterpolateOptions &options = {}, Where where = Where::current());

/// What grid_sample() reads outside of an image.
enum class Outside : std::uint8_t { Zeros, Border, Reflection };
/// Reads `x` at the points of `grid` [batch, ..., coordinates], linearly or at the `nearest` pixel.
/// Coordinates run from -1 to 1, and that of the last side comes first.
Variable grid_sample(const Variable &x, const Variable &grid, bool nearest = false,
                     Outside outside = Outside::Zeros, bool align_corners = true,
                     Where where = Where::current());
/// The grid with these `sides` that the affine maps `theta` [batch, n, n + 1] make of a regular
/// one.
Variable affine_grid(const Variable &theta, const SizeList &sides, bool align_corners = true,
                     Where where = Where::current());

//===-- Rearranging channels ----------------------------------------------------------------===//

/// Makes a square of pixels of each run of factor² channels. pixel_unshuffle() undoes that.
Variable pixel_shuffle(const Variable &x, std::int64_t factor, Where where = Where::current());
Variable pixel_unshuffle(const Variable &x, std::int64_t factor, Where where = Where::current());
/// Takes the channels from `groups` runs in turn.
Variable channel_shuffle(const Variable &x, std::int64_t groups, Where where = Where::current());
/// Within each run of `frames` images, takes the first `share` of the channels from the image
/// before, and the second such share from the image after.
Variable temporal_shift(const Variable &x, std::int64_t frames, double share,
                        Where where = Where::current());

}  // namespace fleet::layers
