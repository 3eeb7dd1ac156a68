#pragma once

// Layers that are short compositions of others. An axis that is negative counts from the end.

#include "fleet/layers.h"

namespace fleet::layers {

/// Returns `x` under the given name, by which it can be fetched.
Variable named(const Variable &x, const std::string &name, Where where = Where::current());

//===-- Element by element ------------------------------------------------------------------===//

/// x × scale + bias
Variable scale(const Variable &x, double scale, double bias = 0, Where where = Where::current());
Variable clip(const Variable &x, double min, double max, Where where = Where::current());
/// slope × x + offset, clipped to [0, 1].
Variable hard_sigmoid(const Variable &x, double slope = 0.2, double offset = 0.5,
                      Where where = Where::current());
/// x × clip(x + offset, 0, threshold) / scale
Variable hard_swish(const Variable &x, double threshold = 6, double scale = 6, double offset = 3,
                    Where where = Where::current());
/// x × sigmoid(beta × x)
Variable swish(const Variable &x, double beta = 1, Where where = Where::current());
/// log(1 + exp(beta × x)) / beta, or x where beta × x is above `threshold`.
Variable softplus(const Variable &x, double beta = 1, double threshold = 20,
                  Where where = Where::current());
Variable elu(const Variable &x, double alpha = 1, Where where = Where::current());

/// Returns the loss of each logit against its label, which is a probability. An element whose label
/// is `ignore_index` has no loss.
Variable sigmoid_cross_entropy_with_logits(const Variable &x, const Variable &label,
                                           std::int64_t ignore_index = -100,
                                           Where where = Where::current());
/// Returns the loss of each probability against its label. `epsilon` is added inside each
/// logarithm.
Variable log_loss(const Variable &input, const Variable &label, double epsilon = 1e-4,
                  Where where = Where::current());

//===-- Shapes ------------------------------------------------------------------------------===//

/// Drops each dimension in `axes` that has size 1. Empty `axes` stand for all dimensions.
Variable squeeze(const Variable &x, const std::vector<int> &axes = {},
                 Where where = Where::current());
/// Joins the dimensions from `start_axis` to `stop_axis`.
Variable flatten(const Variable &x, int start_axis = 0, int stop_axis = -1,
                 Where where = Where::current());
/// Splits `x` along `axis` into parts of the sizes in `sections`. One size may be -1, for the rest.
std::vector<Variable> split(const Variable &x, const Shape &sections, int axis,
                            Where where = Where::current());
/// Splits `x` along `axis` into `chunks` equal parts.
std::vector<Variable> chunk(const Variable &x, std::int64_t chunks, int axis,
                            Where where = Where::current());
Variable stack(const std::vector<Variable> &inputs, int axis, Where where = Where::current());
/// Repeats `x` as a whole along each of its last dimensions, as often as `repeat_times` says.
Variable tile(const Variable &x, const Shape &repeat_times, Where where = Where::current());
/// Pads `x` with `value`. `paddings` has two numbers for each dimension: how many positions to add
/// before it, and how many after it.
Variable pad(const Variable &x, const Shape &paddings, double value = 0,
             Where where = Where::current());
/// Returns float32 one-hot vectors, in a new last dimension of size `depth`. The padding of a list
/// gives zeros. Any other id outside [0, `depth`) stops the step or, with `allow_out_of_range`,
/// gives zeros too.
Variable one_hot(const Variable &ids, std::int64_t depth, bool allow_out_of_range = false,
                 Where where = Where::current());

//===-- Along an axis -----------------------------------------------------------------------===//

/// Applies `layer`, which works on the last dimension, to `axis`.
Variable along(const Variable &x, int axis, const std::function<Variable(const Variable &)> &layer,
               Where where = Where::current());
/// Returns the first position of the largest element along `axis`, as int64. The axis is dropped.
Variable argmax(const Variable &x, int axis, Where where = Where::current());
/// x / √(Σx² + epsilon)
Variable l2_normalize(const Variable &x, int axis, double epsilon = 1e-12,
                      Where where = Where::current());
/// The cosine between the rows of two matrices: [batch, 1]. It is 0 for a row of zeros.
Variable cos_sim(const Variable &x, const Variable &y, Where where = Where::current());

//===-- Images ------------------------------------------------------------------------------===//

struct ResizeOptions {
  bool bilinear = false;  ///< Interpolates bilinearly. If false, the nearest pixel is taken.
  bool align_corners = false;
  /// Lines up the centres of pixels. It applies to `bilinear` without `align_corners`.
  bool half_pixel = true;
};
Variable resize(const Variable &input, Size2d size, const ResizeOptions &options = {},
                Where where = Where::current());

/// Pools to `size`. Cell i of n covers the pixels from ⌊i × side / n⌋ up to ⌈(i + 1) × side / n⌉.
Variable adaptive_pool2d(const Variable &input, Size2d size, PoolType type,
                         Where where = Where::current());

/// Applies `conv2d` with a given filter [num_filters, channels / groups, height, width]. It makes
/// no parameter, and so adds no bias.
Variable convolve(const Variable &input, const Variable &filter, const Conv2dOptions &options = {},
                  Where where = Where::current());

/// A transposed convolution: the gradient, with respect to its input, of a `conv2d` with these
/// options. The filter is [channels, num_filters / groups, height, width].
Variable conv2d_transpose(const Variable &input, std::int64_t num_filters, Size2d filter_size,
                          const Conv2dOptions &options = {}, Where where = Where::current());

}  // namespace fleet::layers
