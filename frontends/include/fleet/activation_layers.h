#pragma once

// Activations beyond those of fleet/layers.h and fleet/composite_layers.h. They take floats, and a
// negative axis counts from the end.

#include "fleet/tensor_layers.h"

namespace fleet::layers {

/// `x` where it is positive, and alpha × (exp(x / alpha) - 1) elsewhere.
Variable celu(const Variable &x, double alpha = 1, Where where = Where::current());
/// scale × elu(x, alpha)
Variable selu(const Variable &x, double scale, double alpha, Where where = Where::current());
/// `x` where its magnitude is above `threshold`, and 0 elsewhere.
Variable hard_shrink(const Variable &x, double threshold = 0.5, Where where = Where::current());
/// Moves each element toward 0 by `threshold`, and no further than 0.
Variable soft_shrink(const Variable &x, double threshold = 0.5, Where where = Where::current());
/// x - tanh(x)
Variable tanh_shrink(const Variable &x, Where where = Where::current());
/// x / (1 + |x|)
Variable softsign(const Variable &x, Where where = Where::current());
Variable log_sigmoid(const Variable &x, Where where = Where::current());
/// `x` where it is above `threshold`, and 0 elsewhere.
Variable thresholded_relu(const Variable &x, double threshold = 1, Where where = Where::current());

/// leaky_relu() with `slopes` that broadcast to `x` or, with `axis`, are a vector along that axis.
Variable parametric_relu(const Variable &x, const Variable &slopes, std::optional<int> axis = {},
                         Where where = Where::current());
/// leaky_relu() with a slope from [lower, upper) for each element. Tests use the middle.
Variable randomized_relu(const Variable &x, double lower, double upper, bool is_test = false,
                         Where where = Where::current());

/// The largest of each run of `group_size` elements along `axis`.
Variable maxout(const Variable &x, std::int64_t group_size, int axis,
                Where where = Where::current());
/// The first half along `axis`, times the sigmoid of the second half.
Variable glu(const Variable &x, int axis = -1, Where where = Where::current());
/// Draws a soft one-hot vector from logits. With `hard`, the value is the nearest one-hot vector,
/// and the gradient stays that of the soft one.
Variable gumbel_softmax(const Variable &x, double temperature = 1, bool hard = false, int axis = -1,
                        Where where = Where::current());

}  // namespace fleet::layers
