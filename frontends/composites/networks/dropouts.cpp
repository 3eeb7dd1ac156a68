#include <cmath>

#include "frontends/composites/networks/parts.h"

namespace fleet::layers {
namespace {

using namespace parts;  // NOLINT(google-build-using-namespace)

void requireDroppable(const Variable &x, double rate) {
  requireFloats(x);
  require(rate >= 0 && rate <= 1, "the probability must lie in [0, 1], but is {}", rate);
}

}  // namespace

Variable dropout_along(const Variable &x, double rate, const std::vector<int> &axes,
                       const DropoutOptions &options, Where where) {
  return compose("dropout", where, [&] {
    requireDroppable(x, rate);
    SizeList sizes(x.shape().size(), 1);
    for (const int axis : axes) sizes[axis_in(axis, rankOf(x))] = sizeAlong(x, axis);
    const double inTests = options.upscale_in_train ? 1 : 1 - rate;
    if (options.is_test) return x * inTests;
    const double kept = options.upscale_in_train && rate < 1 ? 1 / (1 - rate) : 1;
    const Variable drawn = layers::where(greater_equal(random_uniform(sizes), rate), kept, 0);
    return x * as(by_mode(drawn, full(sizes, inTests)), x.dtype());
  });
}

Variable alpha_dropout(const Variable &x, double rate, Where where) {
  constexpr double kLeastSelu = -1.7580993408473766;
  return compose("alpha_dropout", where, [&] {
    requireDroppable(x, rate);
    const double variance = (1 - rate) * (1 + rate * kLeastSelu * kLeastSelu);
    const Variable input = as(x, DType::Float32);
    const Variable dropped =
        layers::where(greater_equal(random_uniform(x.sizes()), rate), input, kLeastSelu);
    const Variable y = (dropped - kLeastSelu * rate) * (rate < 1 ? 1 / std::sqrt(variance) : 0);
    return as(by_mode(y, input), x.dtype());
  });
}

}  // namespace fleet::layers
