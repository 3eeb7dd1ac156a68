// Moving the channels of images.

#include "frontends/composites/networks/windows.h"

namespace fleet::layers {

using namespace parts;  // NOLINT(google-build-using-namespace)

Variable pixel_shuffle(const Variable &x, std::int64_t factor, Where where) {
  return compose("pixel_shuffle", where, [&] {
    const SizeList sides = sidesOf(x, 2);
    const std::int64_t channels = fixedAlong(x, 1);
    require(factor > 0 && factor <= channels && channels % (factor * factor) == 0,
            "the square of the factor {} does not divide {} channels", factor, channels);
    const Variable apart = reshape_to(
        x, {sizeAlong(x, 0), channels / (factor * factor), factor, factor, sides[0], sides[1]});
    return reshape_to(transpose(apart, {0, 1, 4, 2, 5, 3}),
                      withSides(apart, {sides[0] * factor, sides[1] * factor}));
  });
}

Variable pixel_unshuffle(const Variable &x, std::int64_t factor, Where where) {
  return compose("pixel_unshuffle", where, [&] {
    const SizeList sides = sidesOf(x, 2);
    for (const Size &side : sides) {
      require(factor > 0 && (!side.is_fixed() || side.fixed() % factor == 0),
              "the factor {} does not divide the sides of {}", factor, shapeText(x));
    }
    const Variable apart =
        reshape_to(x, withSides(x, {sides[0] / factor, factor, sides[1] / factor, factor}));
    return flatten(transpose(apart, {0, 1, 3, 5, 2, 4}), 1, 3);
  });
}

Variable channel_shuffle(const Variable &x, std::int64_t groups, Where where) {
  return compose("channel_shuffle", where, [&] {
    const std::int64_t channels = fixedAlong(x, 1);
    require(groups > 0 && channels % groups == 0, "{} groups do not divide {} channels", groups,
            channels);
    const Variable apart = reshape_to(x, {sizeAlong(x, 0), groups, channels / groups, -1});
    return reshape_to(transpose(apart, {0, 2, 1, 3}), x.sizes());
  });
}

Variable temporal_shift(const Variable &x, std::int64_t frames, double share, Where where) {
  return compose("temporal_shift", where, [&] {
    const SizeList sides = sidesOf(x, 2);
    require(frames > 0 && share > 0 && share < 0.5,
            "there must be a frame, and a ratio between 0 and 0.5, not {} and {}", frames, share);
    const std::int64_t channels = fixedAlong(x, 1);
    const Variable clips =
        reshape_to(x, {sizeAlong(x, 0) / frames, frames, channels, product(sides)});
    const Variable padded = pad_with(clips, {0, 0, 1, 1, 0, 0, 0, 0});
    const Variable channel = iota({channels, 1}, 0);
    Variable y = clips;
    for (const int shares : {2, 1}) {
      const auto end =
          static_cast<int>(static_cast<float>(channels * shares) * static_cast<float>(share));
      const Size first = 2 * (shares - 1);
      const Variable neighbours = narrow(padded, 1, first, first + frames);
      y = layers::where(less_than(channel, end), neighbours, y);
    }
    return reshape_to(y, x.sizes());
  });
}

}  // namespace fleet::layers
