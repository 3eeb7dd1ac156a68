// The losses of scores for many classes.

#include <bit>

#include "fleet/indexing_layers.h"
#include "fleet/loss_layers.h"
#include "fleet/statistics_layers.h"
#include "frontends/composites/networks/parts.h"

namespace fleet::layers {
namespace {

using namespace parts;  // NOLINT(google-build-using-namespace)

/// Each sample's loss, and its weight if that is not 1. Both have the size 1 for the classes.
struct Weighed {
  Variable losses;
  MaybeVariable weights;
};

Variable sumOfClasses(const Variable &x) { return reduce_sum(x, {{-1}, /*keep_dim=*/true}); }

Variable fusedEntropy(const Variable &scores, const Variable &label, Scores kind,
                      const CrossEntropyOptions &options) {
  return kind == Scores::Logits ? softmax_with_cross_entropy(scores, label, options)
                                : cross_entropy(scores, label, options);
}

Weighed ofProbabilities(const Variable &scores, const Variable &label,
                        const ClassLossOptions &options) {
  const Variable target = options.smoothing > 0 ? smooth_labels(label, options.smoothing) : label;
  const Variable losses =
      options.scores == Scores::LogProbabilities
          ? -sumOfClasses(target * scores)
          : fusedEntropy(scores, target, options.scores, {true, options.ignore_index});
  if (!options.weight) return {losses, std::nullopt};
  return {losses, sumOfClasses(target * oneForEach(*options.weight, "the weight", scores, -1))};
}

/// Each label's score along `axis`.
Variable picked(const Variable &scores, const Variable &label, int axis) {
  if (axis + 1 == rankOf(scores)) return gather_along(scores, label, axis, Bounds::Check);
  // Along another axis a masked sum is faster, since it fuses and moves nothing.
  const Variable checked = gather(counting(sizeAlong(scores, axis)), label, 0, Bounds::Check);
  const Variable isOwn = equal(iota(scores.sizes(), axis), checked);
  return reduce_sum(where(isOwn, scores, 0), {{axis}, /*keep_dim=*/true});
}

/// The classes are the last dimension, unless the scores are logarithms.
Weighed ofClasses(const Variable &scores, const Variable &label, const ClassLossOptions &options) {
  const Variable counts = not_equal(label, static_cast<double>(options.ignore_index));
  const auto known = [&] { return where(counts, label, 0); };
  Variable losses =
      options.scores == Scores::LogProbabilities
          ? where(counts, -picked(scores, known(), options.axis), 0)
          : fusedEntropy(scores, label, options.scores, {.ignore_index = options.ignore_index});
  const auto smoothed = [&](const Variable &own, const Variable &all, int axis) {
    const Variable spread = reduce_mean(all, {{axis}, /*keep_dim=*/true}) * options.smoothing;
    return spread + own * (1 - options.smoothing);
  };
  if (options.smoothing > 0) {
    Variable logarithms = scores;
    if (options.scores == Scores::Logits) logarithms = log_softmax(scores);
    if (options.scores == Scores::Probabilities) logarithms = log(scores);
    losses = where(counts, smoothed(losses, -logarithms, options.axis), 0);
  }
  if (!options.weight) return {losses, cast(counts, DType::Float32)};
  const Variable table = flatten(oneForEach(*options.weight, "the weight", scores, options.axis));
  const Variable own = gather(table, known(), 0, Bounds::Skip);
  return {losses, where(counts, options.smoothing > 0 ? smoothed(own, table, 0) : own, 0)};
}

/// `label` as int64 [batch, 1], for scores [batch, classes].
Variable labelColumn(const Variable &scores, const Variable &label) {
  requireFloats(scores, "the input", 2, "a matrix");
  require(rankOf(label) == 1 || (rankOf(label) == 2 && sizeAlong(label, 1) == 1),
          "the label must be [batch] or [batch, 1], not {}", shapeText(label));
  return alignedAt(integers(label, "the label"), 0, 2);
}

/// [batch, count]: the product of each sample with its `rows` of `weight`, and their bias.
Variable logitsOfRows(const Variable &input, const Variable &rows, const Variable &weight,
                      const MaybeVariable &bias, bool isSparse) {
  requireFloats(input, "the input", 2, "[batch, features]");
  const Variable found = lookup(weight, rows, isSparse);
  Variable logits = reduce_sum(found * unsqueeze(input, 1), {{2}});
  if (!bias) return logits;
  return logits + gather(flatten(*bias), rows, 0, Bounds::Skip);
}

}  // namespace

Variable class_loss(const Variable &input, const Variable &label, const ClassLossOptions &options,
                    Where where) {
  return compose("cross_entropy", where, [&] {
    requireFloats(input);
    const int axis = axis_in(options.axis, rankOf(input));
    const bool isSoft = is_float(label.dtype());
    const bool isBare = !isSoft && rankOf(label) + 1 == rankOf(input);
    require(isBare || (rankOf(label) == rankOf(input) && (isSoft || sizeAlong(label, axis) == 1)),
            "scores of {} cannot have labels of {}", shapeText(input), shapeText(label));
    require(options.smoothing >= 0 && options.smoothing <= 1,
            "the smoothing must lie in [0, 1], but is {}", options.smoothing);
    Variable scores = as(input, DType::Float32);
    Variable target = isSoft ? as(label, DType::Float32) : integers(label, "the label");
    if (isBare) target = unsqueeze(target, axis);
    ClassLossOptions own = options;
    own.axis = rankOf(input) - 1;
    if (axis != own.axis && !isSoft && options.scores != Scores::Probabilities) {
      if (options.scores == Scores::Logits) scores = log_softmax_along(scores, axis);
      own.scores = Scores::LogProbabilities;
      own.axis = axis;
    } else if (axis != own.axis) {
      scores = move_axes(scores, {axis}, {-1});
      target = move_axes(target, {axis}, {-1});
    }
    auto [losses, weights] = (isSoft ? ofProbabilities : ofClasses)(scores, target, own);
    if (options.weight) losses = losses * *weights;
    if (options.average && !weights) return mean(losses);
    if (options.average) {
      const Variable total = reduce_sum(losses);
      return total / elementwise_max(reduce_sum(*weights), options.weight ? 1e-12 : 1);
    }
    if (isBare) return squeeze(losses, {own.axis});
    return axis == own.axis ? losses : move_axes(losses, {-1}, {axis});
  });
}

Variable smooth_labels(const Variable &label, double share, const MaybeVariable &prior,
                       Where where) {
  return compose("label_smooth", where, [&] {
    requireFloats(label, "the label");
    require(share >= 0 && share <= 1, "epsilon must lie in [0, 1], but is {}", share);
    const Variable kept = label * (1 - share);
    if (prior) return kept + oneForEach(*prior, "the prior", label, -1) * share;
    return kept + share / static_cast<double>(fixedAlong(label, -1));
  });
}

Variable dice_loss(const Variable &input, const Variable &label, double epsilon, Where where) {
  return compose("dice_loss", where, [&] {
    requireFloats(input);
    require(rankOf(input) > 1 && rankOf(label) == rankOf(input) && sizeAlong(label, -1) == 1,
            "probabilities of {} cannot have labels of {}", shapeText(input), shapeText(label));
    const Variable classes = squeeze(integers(label, "the label"), {-1});
    const Variable wanted = as(one_hot(classes, fixedAlong(input, -1)), input.dtype());
    ReduceOptions sample;
    for (int dim = 1; dim < rankOf(input); ++dim) sample.dim.push_back(dim);
    const Variable overlap = reduce_sum(input * wanted, sample) * 2;
    return 1 - overlap / (reduce_sum(input + wanted, sample) + epsilon);
  });
}

Variable multi_margin_loss(const Variable &input, const Variable &label, double p, double margin,
                           const MaybeVariable &weight, Where where) {
  return compose("multi_margin_loss", where, [&] {
    const Variable classes = labelColumn(input, label);
    const Variable excess = relu(margin - gather_along(input, classes, 1, Bounds::Check) + input);
    const Variable isOwn = equal(iota(input.sizes(), 1), classes);
    Variable terms = layers::where(isOwn, 0, power(excess, p));
    if (weight)
      terms = terms * gather(oneForEach(*weight, "the weight", input, 1), classes, 0, Bounds::Skip);
    return reduce_mean(terms, {{1}});
  });
}

Variable angular_margin(const Variable &cosines, const Variable &label, double factor, double angle,
                        double offset, double scale, Where where) {
  return compose("angular_margin", where, [&] {
    const Variable classes = labelColumn(cosines, label);
    Variable own = gather_along(cosines, classes, 1, Bounds::Check);
    if (factor != 1 || angle != 0) own = cos(acos(own) * factor + angle);
    const Variable isOwn = equal(iota(cosines.sizes(), 1), classes);
    return layers::where(isOwn, own - offset, cosines) * scale;
  });
}

std::vector<Variable> tree_paths(const Variable &label, std::int64_t classes, Where where) {
  return compose("tree_paths", where, [&] {
    require(classes >= 2, "a tree needs 2 or more classes, not {}", classes);
    // Nodes count from 1, and node i has the children 2i and 2i + 1.
    const Variable leaves =
        reshape_to(integers(label, "the label"), {sizeAlong(label, 0), 1}) + valueOf(classes);
    const int depth = std::bit_width(static_cast<std::uint64_t>(classes - 1));
    const Variable children = floor_divide(leaves, power(2, counting(depth)));
    const Variable nodes = floor_divide(children, 2) - 1;
    return std::vector{nodes, remainder(children, 2)};
  });
}

Variable hierarchical_loss(const Variable &input, const Variable &nodes, const Variable &branches,
                           const Variable &weight, const MaybeVariable &bias, bool is_sparse,
                           Where where) {
  return compose("hierarchical_loss", where, [&] {
    require(rankOf(nodes) == 2, "the paths must be [batch, depth], not {}", shapeText(nodes));
    const Variable rows = integers(nodes, "the paths");
    const Variable logits = logitsOfRows(input, elementwise_max(rows, 0), weight, bias, is_sparse);
    return sumOfClasses(logistic_loss(layers::where(less_than(rows, 0), 0, logits), branches));
  });
}

Variable noise_contrastive_loss(const Variable &input, const Variable &label,
                                const Variable &weight, const MaybeVariable &bias,
                                std::int64_t negatives, const MaybeVariable &noise, bool is_sparse,
                                Where where) {
  return compose("noise_contrastive_loss", where, [&] {
    require(negatives > 0, "there must be a negative sample, not {}", negatives);
    require(rankOf(label) == 2, "the label must be [batch, count], not {}", shapeText(label));
    const std::int64_t classes = fixedAlong(weight, 0);
    require(!noise || noise->shape() == Shape{classes}, "the noise needs {} probabilities",
            classes);
    const Variable drawn = random_uniform({sizeAlong(label, 0), negatives});
    const Variable found = noise ? search_sorted(cumsum(*noise, 0), drawn, /*right=*/true)
                                 : cast(drawn * valueOf(classes), DType::Int64);
    const Variable others = elementwise_min(found, valueOf(classes - 1));
    const Variable rows = concat({integers(label, "the label"), others}, 1);
    const auto count = static_cast<double>(negatives);
    const Variable chances =
        noise ? gather(*noise, rows, 0, Bounds::Skip) : full({}, 1 / static_cast<double>(classes));
    const Variable expected = chances * count;
    const Variable scores = sigmoid(logitsOfRows(input, rows, weight, bias, is_sparse));
    const Variable isLabel = less_than(iota(rows.sizes(), 1), valueOf(sizeAlong(label, 1)));
    const Variable right = layers::where(isLabel, scores, expected);
    return sumOfClasses(log(right / (scores + expected))) / -(count + 1);
  });
}

Variable log_uniform_noise(std::int64_t classes, Where where) {
  return compose("log_uniform_noise", where, [&] {
    const Variable weights = log1p(1 / (counting(classes, DType::Float32) + 1));
    return weights / reduce_sum(weights);
  });
}

Variable npair_loss(const Variable &anchor, const Variable &positive, const Variable &labels,
                    double penalty, Where where) {
  return compose("npair_loss", where, [&] {
    requireFloats(anchor, "the anchor", 2, "[batch, features]");
    const Variable column = reshape_to(labels, {sizeAlong(anchor, 0), 1});
    const Variable isRight = cast(equal(column, transpose(column, {1, 0})), DType::Float32);
    const Variable products = matmul(anchor, positive, {.transpose_y = true});
    const Variable entropy = mean(softmax_with_cross_entropy(
        products, isRight / sumOfClasses(isRight), {.soft_label = true}));
    const Variable squares = anchor * anchor;
    return entropy + mean(sumOfClasses(squares + positive * positive)) * (penalty / 4);
  });
}

}  // namespace fleet::layers
