#pragma once

// Losses. Unless a comment says otherwise, each gives a loss for every element or sample, of which
// mean() or reduce_sum() then makes one. A label may broadcast to its prediction, or the prediction
// to the label, but not both. A `weight` multiplies the losses.

#include "fleet/network_layers.h"

namespace fleet::layers {

//===-- Numbers -----------------------------------------------------------------------------===//

Variable absolute_error(const Variable &input, const Variable &label,
                        Where where = Where::current());
Variable squared_error(const Variable &input, const Variable &label,
                       Where where = Where::current());
/// Half the squared error up to an error of `delta`, and a straight line from there on.
Variable huber_loss(const Variable &input, const Variable &label, double delta = 1,
                    Where where = Where::current());
/// -log of the likelihood of the count `label`. `input` is the mean or, with `log_input`, its
/// logarithm. `full` adds Stirling's estimate of log(label!).
Variable poisson_loss(const Variable &input, const Variable &label, bool log_input = true,
                      bool full = false, double epsilon = 1e-8, Where where = Where::current());
/// The same for a normal distribution, whose `variance` is at least `epsilon`, and may lack the
/// last dimension. `full` adds the constant term.
Variable gaussian_loss(const Variable &input, const Variable &label, const Variable &variance,
                       bool full = false, double epsilon = 1e-6, Where where = Where::current());

//===-- Two classes -------------------------------------------------------------------------===//

/// The cross-entropy of logits. `positive_weight` multiplies the term of the label 1.
Variable logistic_loss(const Variable &logit, const Variable &label,
                       const MaybeVariable &weight = {}, const MaybeVariable &positive_weight = {},
                       Where where = Where::current());
/// logistic_loss() × (1 - the label's probability)^gamma, × `alpha` for the label 1, and
/// × (1 - `alpha`) for 0.
Variable focal_loss(const Variable &logit, const Variable &label, double alpha = 0.25,
                    double gamma = 2, Where where = Where::current());

// The labels of these four are 1 or -1.

/// log(1 + exp(-label × input))
Variable soft_margin_loss(const Variable &input, const Variable &label,
                          Where where = Where::current());
/// relu(margin - label × (input - other))
Variable margin_ranking_loss(const Variable &input, const Variable &other, const Variable &label,
                             double margin = 0, Where where = Where::current());
/// `input` for the label 1, and relu(margin - input) for -1.
Variable hinge_embedding_loss(const Variable &input, const Variable &label, double margin = 1,
                              Where where = Where::current());
/// With the cosine c along the last dimension: 1 - c for the label 1, and relu(c - margin) for -1.
Variable cosine_embedding_loss(const Variable &x, const Variable &y, const Variable &label,
                               double margin = 0, Where where = Where::current());

//===-- Many classes ------------------------------------------------------------------------===//

enum class Scores : std::uint8_t { Logits, Probabilities, LogProbabilities };
struct ClassLossOptions {
  Scores scores = Scores::Logits;
  int axis = -1;  ///< The dimension of the classes.
  /// A weight for each class. A sample's weight is the mean of these under its label.
  MaybeVariable weight;
  std::int64_t ignore_index = -100;
  double smoothing = 0;  ///< The share of each label that is spread evenly over all classes.
  /// Gives one loss: the sum divided by the weights of the samples that are not ignored, or 0 if
  /// all are.
  bool average = false;
};
/// The cross-entropy. A label of floats has a probability for each class. One of integers has the
/// size 1 along the axis, or lacks the axis, and so do the losses.
Variable class_loss(const Variable &input, const Variable &label,
                    const ClassLossOptions &options = {}, Where where = Where::current());
/// Mixes `share` of `prior`, or of the uniform distribution, into the last dimension of `label`.
Variable smooth_labels(const Variable &label, double share, const MaybeVariable &prior = {},
                       Where where = Where::current());
/// label × (log(label) - input), or 0 where the label is not positive.
Variable kl_divergence(const Variable &input, const Variable &label,
                       Where where = Where::current());
/// For each sample, 1 - twice the overlap of probabilities and one-hot labels, over their sum.
Variable dice_loss(const Variable &input, const Variable &label, double epsilon = 1e-5,
                   Where where = Where::current());
/// For each row, the sum of relu(margin - input[label] + input[i])ᵖ over the other classes i,
/// divided by the number of classes. `weight` has one for each class.
Variable multi_margin_loss(const Variable &input, const Variable &label, double p = 1,
                           double margin = 1, const MaybeVariable &weight = {},
                           Where where = Where::current());
/// ArcFace's logits: scale × `cosines`, where that of the label, cos θ, first becomes
/// cos(factor × θ + angle) - offset.
Variable angular_margin(const Variable &cosines, const Variable &label, double factor, double angle,
                        double offset, double scale, Where where = Where::current());

//===-- Very many classes -------------------------------------------------------------------===//
// `weight` is [rows, features], and `bias` is [rows, 1]. The losses are [batch, 1].

/// The paths to `label` in a full binary tree with `classes` leaves: the inner nodes, padded with
/// -1, and the branch taken at each.
std::vector<Variable> tree_paths(const Variable &label, std::int64_t classes,
                                 Where where = Where::current());
/// The sum of the logistic losses of the `branches` at `nodes`. Each padding adds log 2.
Variable hierarchical_loss(const Variable &input, const Variable &nodes, const Variable &branches,
                           const Variable &weight, const MaybeVariable &bias = {},
                           bool is_sparse = false, Where where = Where::current());
/// Noise-contrastive estimation: the loss of telling the labels from `negatives` classes that are
/// drawn from `noise`, divided by `negatives` + 1. By default all classes are equally likely.
Variable noise_contrastive_loss(const Variable &input, const Variable &label,
                                const Variable &weight, const MaybeVariable &bias,
                                std::int64_t negatives, const MaybeVariable &noise = {},
                                bool is_sparse = false, Where where = Where::current());
/// The probabilities of Zipf's law: class i has one in proportion to log((i + 2) / (i + 1)).
Variable log_uniform_noise(std::int64_t classes, Where where = Where::current());

//===-- Pairs -------------------------------------------------------------------------------===//

/// relu(near - far + margin). With `other_far`, the lesser of the two counts.
Variable triplet_loss(const Variable &near, const Variable &far, const MaybeVariable &other_far,
                      double margin = 1, Where where = Where::current());
/// One loss: the mean cross-entropy of each anchor's products with all positives, of which those
/// with its label are right, plus `penalty` / 4 times the mean squared norms of both.
Variable npair_loss(const Variable &anchor, const Variable &positive, const Variable &labels,
                    double penalty = 0.002, Where where = Where::current());

//===-- Alignment ---------------------------------------------------------------------------===//
// `label` is [batch, length], and the lengths and the losses are [batch].

/// ctc_loss() of `logits` [batch, frames, classes]. With `per_frame`, a sample's gradient is
/// divided by its frames.
Variable ctc_loss_by_lengths(const Variable &logits, const Variable &label, const Variable &frames,
                             const Variable &label_lengths, std::int64_t blank = 0,
                             bool per_frame = false, Where where = Where::current());
/// The RNN transducer's loss, from the logarithms of probabilities [batch, frames, length + 1,
/// classes]. FastEmit multiplies the gradients of the labels by 1 + `fast_emit`.
Variable transducer_loss(const Variable &input, const Variable &label, const Variable &frames,
                         const Variable &label_lengths, std::int64_t blank = 0,
                         double fast_emit = 0, Where where = Where::current());

}  // namespace fleet::layers
