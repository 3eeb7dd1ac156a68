// Convolutions, and the windows of an image as columns.

#include <algorithm>

#include "frontends/composites/networks/windows.h"

namespace fleet::layers {
namespace {

using namespace parts;  // NOLINT(google-build-using-namespace)

/// The sides of a filter for `x`.
Shape windowOf(const Variable &x, const Variable &filter) {
  requireFloats(x);
  requireFloats(filter, "the weight");
  require(rankOf(x) > 2 && rankOf(filter) == rankOf(x), "an input of {} cannot have a weight of {}",
          shapeText(x), shapeText(filter));
  Shape window;
  for (int dim = 2; dim < rankOf(filter); ++dim) window.push_back(fixedAlong(filter, dim));
  return window;
}

bool hasFixedPadding(const Sliding &sliding) {
  return std::ranges::all_of(sliding.padding, &Size::is_fixed);
}

/// The options have no padding if some of it is open.
ConvolutionOptions optionsOf(const Sliding &sliding, std::int64_t groups) {
  ConvolutionOptions options{
      .strides = sliding.strides, .dilations = sliding.dilations, .groups = groups};
  for (std::size_t i = 0; hasFixedPadding(sliding) && i < sliding.strides.size(); ++i) {
    options.padding_before.push_back(sliding.padding[2 * i].fixed());
    options.padding_after.push_back(sliding.padding[2 * i + 1].fixed());
  }
  return options;
}

/// [taps, windows]: the position of each tap among the flattened `sides`, or a negative one in the
/// padding.
Variable patchPositions(const SizeList &sides, const Shape &window, const Sliding &sliding) {
  const SizeList counts = windowCounts(sides, window, sliding);
  Operand flat = 0;
  for (std::size_t i = 0; i < sides.size(); ++i) {
    SizeList sizes(2 * sides.size(), 1);
    sizes[i] = window[i];
    sizes[sides.size() + i] = counts[i];
    const Variable own = reshape_to(tapPositions(counts[i], i, window, sliding), sizes);
    const Operand side = valueOf(sides[i]);
    const Variable isInside = bitwise_and(greater_equal(own, 0), less_than(own, side));
    flat = where(isInside, i == 0 ? own : flat * side + own, -1);
  }
  return reshape_to(*flat.variable, {product({window.begin(), window.end()}), product(counts)});
}

}  // namespace

Variable conv(const Variable &x, const Variable &filter, const MaybeVariable &bias,
              const Sliding &sliding, std::int64_t groups, Where where) {
  return compose("conv", where, [&] {
    const Sliding all = completed(sliding, windowOf(x, filter));
    const Variable input = hasFixedPadding(all) ? x : paddedSides(x, all.padding);
    return scaledByChannel(convolution(input, filter, optionsOf(all, groups)), {}, bias);
  });
}

Variable conv_transpose(const Variable &x, const Variable &filter, const MaybeVariable &bias,
                        const Sliding &sliding, std::int64_t groups, const Shape &output_padding,
                        const SizeList &sides, Where where) {
  return compose("conv_transpose", where, [&] {
    const Shape window = windowOf(x, filter);
    const Sliding all = completed(sliding, window);
    require(sides.empty() || (output_padding.empty() && sides.size() == window.size()),
            "an output size needs {} sides, and no output padding", window.size());
    SizeList more(output_padding.begin(), output_padding.end());
    for (std::size_t i = 0; i < sides.size(); ++i) {
      const Size least = (x.sizes()[2 + i] - 1) * all.strides[i] +
                         (window[i] - 1) * all.dilations[i] + 1 - all.padding[2 * i] -
                         all.padding[2 * i + 1];
      const Size extra = more.emplace_back(sides[i] - least);
      require(!extra.is_fixed() || (extra.fixed() >= 0 && extra.fixed() < all.strides[i]),
              "a side of the output must be from {} to {}, not {}", to_string(least),
              to_string(least + all.strides[i] - 1), to_string(sides[i]));
    }
    if (hasFixedPadding(all) && std::ranges::all_of(more, &Size::is_fixed)) {
      Shape fixed;
      for (const Size &size : more) fixed.push_back(size.fixed());
      return scaledByChannel(transposed_convolution(x, filter, optionsOf(all, groups), fixed), {},
                             bias);
    }
    more.resize(window.size());
    SizeList cuts;
    for (std::size_t i = 0; i < window.size(); ++i)
      cuts.insert(cuts.end(), {0 - all.padding[2 * i], more[i] - all.padding[2 * i + 1]});
    const Variable whole = transposed_convolution(
        x, filter, {.strides = all.strides, .dilations = all.dilations, .groups = groups});
    return scaledByChannel(paddedSides(whole, cuts), {}, bias);
  });
}

Variable deformable_convolution(const Variable &x, const Variable &offsets,
                                const MaybeVariable &mask, const Variable &filter,
                                const MaybeVariable &bias, const Sliding &sliding,
                                std::int64_t groups, Where where) {
  return compose("deformable_convolution", where, [&] {
    const SizeList sides = sidesOf(x, 2);
    const Shape window = windowOf(x, filter);
    const Sliding all = completed(sliding, window);
    const SizeList counts = windowCounts(sides, window, all);
    const Size batch = sizeAlong(x, 0);
    const std::int64_t channels = fixedAlong(x, 1);
    const std::int64_t taps = window[0] * window[1];
    requireFloats(offsets, "the offsets", 4, "[batch, sets × taps × 2, rows, columns]");
    const std::int64_t sets = fixedAlong(offsets, 1) / (2 * taps);
    require(sets > 0 && channels % sets == 0 && fixedAlong(offsets, 1) == sets * 2 * taps,
            "offsets of {} do not fit {} channels and {} taps", shapeText(offsets), channels, taps);

    const std::vector<Variable> moves = chunk(
        reshape_to(offsets, {batch, sets, window[0], window[1], 2, counts[0], counts[1]}), 2, 4);
    const SizeList points = {batch, sets, 1, product(counts) * taps};
    std::vector<Variable> coordinates;
    for (std::size_t i = 0; i < 2; ++i) {
      SizeList sizes(5, 1);
      sizes[i] = window[i];
      sizes[3 + i] = counts[i];
      const Variable regular = reshape_to(tapPositions(counts[i], i, window, all), sizes);
      const Variable move = as(moves[i], DType::Float32);
      coordinates.push_back(reshape_to(move + cast(regular, DType::Float32), points));
    }
    Variable read =
        sampleAt(reshape_to(x, {batch, sets, channels / sets, product(sides)}), sides, coordinates);
    if (mask) read = read * reshape_to(*mask, points);
    const Variable columns = reshape_to(read, {batch, channels * taps, counts[0], counts[1]});
    const Variable flat = reshape_to(filter, {sizeAlong(filter, 0), -1, 1, 1});
    return conv(columns, flat, bias, {}, groups);
  });
}

Variable unfold(const Variable &x, const Shape &window, const Sliding &sliding, Where where) {
  return compose("unfold", where, [&] {
    const SizeList sides = sidesOf(x, window.size());
    const Variable positions = patchPositions(sides, window, completed(sliding, window));
    return flatten(gather(flatten(x, 2), positions, 2, Bounds::Skip), 1, 2);
  });
}

Variable fold(const Variable &columns, const SizeList &sides, const Shape &window,
              const Sliding &sliding, Where where) {
  return compose("fold", where, [&] {
    requireFloats(columns, "the input", 3, "[batch, channels × taps, windows]");
    require(sides.size() == window.size(), "the size {} and the window {} differ in length",
            to_string(sides), to_string(window));
    requireSides(sides);
    const Variable positions = patchPositions(sides, window, completed(sliding, window));
    const std::int64_t taps = fixedAlong(positions, 0);
    const Size windows = sizeAlong(positions, 1);
    const Size given = sizeAlong(columns, 2);
    require(fixedAlong(columns, 1) % taps == 0 &&
                (given == windows || !given.is_fixed() || !windows.is_fixed()),
            "the input must have {} columns with {} taps for each channel, but is {}",
            to_string(windows), taps, shapeText(columns));
    const Variable patches =
        reshape_to(columns, {sizeAlong(columns, 0), fixedAlong(columns, 1) / taps, taps, windows});
    const Variable zeros = full(withSides(patches, {product(sides)}), 0, columns.dtype());
    return reshape_to(scatter(zeros, positions, patches, 2, Combine::Add, Bounds::Skip),
                      withSides(patches, sides));
  });
}

}  // namespace fleet::layers
