#pragma once

// Products, norms and dropouts with given parameters. The channels are dimension 1, and a negative
// axis counts from the end.

#include "fleet/tensor_layers.h"

namespace fleet::layers {

using MaybeVariable = std::optional<Variable>;

//===-- Products ----------------------------------------------------------------------------===//

/// x × weight + bias. The weight is [features, outputs].
Variable linear(const Variable &x, const Variable &weight, const MaybeVariable &bias = {},
                Where where = Where::current());
/// x × weight[i] × yᵀ + bias[i] for each output i, row by row.
Variable bilinear(const Variable &x, const Variable &y, const Variable &weight,
                  const MaybeVariable &bias = {}, Where where = Where::current());
/// Σₖ x[:, t + k] × filter[k] for each position t of [batch, length, features].
Variable lookahead_convolution(const Variable &x, const Variable &filter,
                               Where where = Where::current());
/// The weights with which attend() would mix the values: [batch, heads, queries, keys].
Variable attention_weights(const Variable &queries, const Variable &keys,
                           const MaybeVariable &mask = {}, Where where = Where::current());

//===-- Norms -------------------------------------------------------------------------------===//

/// normalize_batch(), whose `scale` and `bias` may be left out.
Variable normalize_channels(const Variable &x, const MaybeVariable &scale,
                            const MaybeVariable &bias, const Variable &mean,
                            const Variable &variance, double momentum, double epsilon, bool is_test,
                            Where where = Where::current());
/// layer_norm() over the last `dims` dimensions. `scale` and `bias` have as many elements as those.
Variable normalize_last(const Variable &x, int dims, const MaybeVariable &scale = {},
                        const MaybeVariable &bias = {}, double epsilon = 1e-5,
                        Where where = Where::current());
/// Gives each sample's `groups` runs of channels the mean 0 and the variance 1. `scale` and `bias`
/// are for each channel. With a group for each channel, this is instance norm.
Variable normalize_groups(const Variable &x, std::int64_t groups, const MaybeVariable &scale = {},
                          const MaybeVariable &bias = {}, double epsilon = 1e-5,
                          Where where = Where::current());
/// x / √(mean(x²) + epsilon) × scale, over the last `dims` dimensions. The mean is in float32.
Variable rms_norm(const Variable &x, int dims = 1, const MaybeVariable &scale = {},
                  double epsilon = 1e-6, Where where = Where::current());
/// x / (k + alpha × m)^beta, where m is the mean square of the `size` channels around each.
Variable local_response_norm(const Variable &x, std::int64_t size, double alpha = 1e-4,
                             double beta = 0.75, double k = 1, Where where = Where::current());
/// Normalises the columns of a matrix by three running sums from create_variable(): of the steps,
/// of their means and of their variances. A step of training multiplies each sum by `decay`, and
/// adds its own term.
Variable normalize_by_sums(const Variable &x, const Variable &steps, const Variable &means,
                           const Variable &variances, double decay, double epsilon,
                           Where where = Where::current());
/// Divides `weight`, as a matrix whose rows are `axis`, by its largest singular value. That is
/// estimated by `iterations` steps of the power method from the vectors `u` and `v`.
Variable normalize_spectrum(const Variable &weight, const Variable &u, const Variable &v, int axis,
                            int iterations, double epsilon, Where where = Where::current());
/// normalize_spectrum() that assigns the improved vectors to `u` and `v`, so that the next step
/// goes on from them. Both come from create_variable() or create_parameter().
Variable track_spectrum(const Variable &weight, const Variable &u, const Variable &v, int axis,
                        int iterations, double epsilon, Where where = Where::current());

//===-- Distances ---------------------------------------------------------------------------===//

/// Divides `x` by its p-norm along `axis`, or by `epsilon` if that is larger.
Variable normalize(const Variable &x, double p, int axis, double epsilon = 1e-12,
                   Where where = Where::current());
/// The cosine along `axis`, which is dropped. The product of the norms is at least `epsilon`.
Variable cosine_similarity(const Variable &x, const Variable &y, int axis, double epsilon = 1e-8,
                           Where where = Where::current());
/// The p-norm of x - y + epsilon along the last dimension.
Variable pairwise_distance(const Variable &x, const Variable &y, double p = 2,
                           double epsilon = 1e-6, bool keep_dim = false,
                           Where where = Where::current());

//===-- Dropout -----------------------------------------------------------------------------===//

/// dropout() whose mask varies only along `axes`.
Variable dropout_along(const Variable &x, double rate, const std::vector<int> &axes,
                       const DropoutOptions &options = {}, Where where = Where::current());
/// The dropout that keeps the mean and the variance of selu()'s results. Tests get `x`.
Variable alpha_dropout(const Variable &x, double rate, Where where = Where::current());

//===-- Positions ---------------------------------------------------------------------------===//

/// Turns each pair i of the d features of `x` [batch, length, heads, d] by the angle
/// position × base^(-2i / d). `positions` is [batch, length] or [length], and by default counts
/// from 0. A pair is features i and i + d / 2 or, if `interleaved`, 2i and 2i + 1.
Variable rotary_embedding(const Variable &x, const MaybeVariable &positions = {},
                          double base = 10000, bool interleaved = false,
                          Where where = Where::current());
/// Whether each of `length` positions, in a new last dimension, is below `lengths`.
Variable length_mask(const Variable &lengths, const Size &length, Where where = Where::current());
/// Follows a beam search's `parents` back from its last step, and gives each hypothesis's `ids`.
/// All are [steps, batch, beams].
Variable gather_tree(const Variable &ids, const Variable &parents, Where where = Where::current());

}  // namespace fleet::layers
