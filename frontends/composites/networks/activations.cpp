#include "fleet/activation_layers.h"
#include "fleet/statistics_layers.h"
#include "frontends/composites/networks/parts.h"

namespace fleet::layers {
namespace {

using namespace parts;  // NOLINT(google-build-using-namespace)

/// compose() for a layer that takes only floats.
template <typename Build>
Variable activation(const char *kind, const Variable &x, const Where &where, const Build &build) {
  return compose(kind, where, [&] {
    requireFloats(x);
    return build();
  });
}

Variable withSlopes(const Variable &x, const Operand &slopes) {
  return where(greater_than(x, 0), x, x * slopes);
}

}  // namespace

Variable celu(const Variable &x, double alpha, Where where) {
  return activation("celu", x, where, [&] {
    require(alpha != 0, "alpha cannot be 0");
    const Variable isPositive = greater_than(x, 0);
    return layers::where(isPositive, x, expm1(layers::where(isPositive, 0, x) / alpha) * alpha);
  });
}

Variable selu(const Variable &x, double scale, double alpha, Where where) {
  return activation("selu", x, where, [&] {
    require(scale > 1 && alpha >= 0,
            "scale must be above 1 and alpha 0 or more, but they are {} and {}", scale, alpha);
    return elu(x, alpha) * scale;
  });
}

Variable hard_shrink(const Variable &x, double threshold, Where where) {
  return activation("hard_shrink", x, where,
                    [&] { return layers::where(less_equal(abs(x), threshold), 0, x); });
}

Variable soft_shrink(const Variable &x, double threshold, Where where) {
  return activation("soft_shrink", x, where, [&] {
    require(threshold >= 0, "the threshold cannot be negative, but is {}", threshold);
    return layers::where(less_equal(abs(x), threshold), 0, x - sign(x) * threshold);
  });
}

Variable tanh_shrink(const Variable &x, Where where) {
  return activation("tanh_shrink", x, where, [&] { return x - tanh(x); });
}

Variable softsign(const Variable &x, Where where) {
  return activation("softsign", x, where, [&] { return x / (1 + abs(x)); });
}

Variable log_sigmoid(const Variable &x, Where where) {
  return activation("log_sigmoid", x, where, [&] { return -softplus(-x); });
}

Variable thresholded_relu(const Variable &x, double threshold, Where where) {
  return activation("thresholded_relu", x, where,
                    [&] { return layers::where(less_equal(x, threshold), 0, x); });
}

Variable parametric_relu(const Variable &x, const Variable &slopes, std::optional<int> axis,
                         Where where) {
  return activation("parametric_relu", x, where, [&] {
    return withSlopes(x, axis ? oneForEach(slopes, "the weight", x, *axis) : as(slopes, x.dtype()));
  });
}

Variable randomized_relu(const Variable &x, double lower, double upper, bool is_test, Where where) {
  return activation("randomized_relu", x, where, [&] {
    require(0 <= lower && lower <= upper && upper <= 1,
            "lower and upper must be in order within [0, 1], but they are {} and {}", lower, upper);
    const double middle = (lower + upper) / 2;
    if (is_test) return withSlopes(x, middle);
    const Variable drawn = random_uniform(x.sizes()) * (upper - lower) + lower;
    return withSlopes(x, as(by_mode(drawn, full(x.sizes(), middle)), x.dtype()));
  });
}

Variable maxout(const Variable &x, std::int64_t group_size, int axis, Where where) {
  return activation("maxout", x, where, [&] {
    const int dim = axis_in(axis, rankOf(x));
    const std::int64_t size = fixedAlong(x, dim);
    require(group_size > 0 && size % group_size == 0, "groups of {} do not divide {} channels",
            group_size, size);
    SizeList sizes = x.sizes();
    sizes[dim] = group_size;
    sizes.insert(sizes.begin() + dim, size / group_size);
    return reduce_max(reshape_to(x, sizes), {{dim + 1}});
  });
}

Variable glu(const Variable &x, int axis, Where where) {
  return activation("glu", x, where, [&] {
    const std::vector<Variable> halves = chunk(x, 2, axis);
    return halves[0] * sigmoid(halves[1]);
  });
}

Variable gumbel_softmax(const Variable &x, double temperature, bool hard, int axis, Where where) {
  return activation("gumbel_softmax", x, where, [&] {
    require(temperature > 0, "the temperature must be above 0, not {}", temperature);
    const int dim = axis_in(axis, rankOf(x));
    const Variable drawn =
        elementwise_max(random_uniform(x.sizes()), std::numeric_limits<float>::min());
    const Variable logits = (x - as(log(-log(drawn)), x.dtype())) / temperature;
    Variable soft = softmax_along(logits, dim);
    if (!hard) return soft;
    const Variable best = unsqueeze(arg_extreme(logits, dim, /*largest=*/true), dim);
    return withValue(soft, cast(equal(iota(x.sizes(), dim), best), x.dtype()));
  });
}

}  // namespace fleet::layers
