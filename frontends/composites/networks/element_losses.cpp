// The losses that compare element with element.

#include <cmath>
#include <numbers>

#include "fleet/loss_layers.h"
#include "frontends/composites/networks/parts.h"

namespace fleet::layers {
namespace {

using namespace parts;  // NOLINT(google-build-using-namespace)

/// `label` in the type of `input`. Refuses it unless one of the two broadcasts to the other.
Variable labelFor(const Variable &input, const Variable &label) {
  requireFloats(input);
  const auto fits = [](const Shape &small, const Shape &large) {
    return small.size() <= large.size() &&
           std::equal(small.rbegin(), small.rend(), large.rbegin(), [](auto own, auto other) {
             return own == 1 || own == other || (other != 1 && std::min(own, other) < 0);
           });
  };
  require(fits(label.shape(), input.shape()) || fits(input.shape(), label.shape()),
          "predictions of shape {} need labels of that shape, not {}", shapeText(input),
          shapeText(label));
  return as(label, input.dtype());
}

/// The loss of each label of 1 or -1. Any other label has none.
Variable bySign(const Variable &label, const Variable &ofOne, const Variable &ofMinusOne) {
  const Variable others = where(equal(label, -1), ofMinusOne, 0);
  return where(equal(label, 1), ofOne, others);
}

}  // namespace

Variable absolute_error(const Variable &input, const Variable &label, Where where) {
  return compose("l1_loss", where, [&] { return abs(input - labelFor(input, label)); });
}

Variable squared_error(const Variable &input, const Variable &label, Where where) {
  return compose("squared_error", where, [&] { return square(input - labelFor(input, label)); });
}

Variable huber_loss(const Variable &input, const Variable &label, double delta, Where where) {
  return compose("huber_loss", where, [&] {
    const Variable error = absolute_error(input, label);
    const Variable curve = error * error * 0.5;
    const Variable line = (error - delta / 2) * delta;
    return layers::where(less_equal(error, delta), curve, line);
  });
}

Variable poisson_loss(const Variable &input, const Variable &label, bool log_input, bool full,
                      double epsilon, Where where) {
  return compose("poisson_loss", where, [&] {
    require(epsilon > 0, "epsilon must be above 0, not {}", epsilon);
    const Variable count = labelFor(input, label);
    const Variable rate = log_input ? exp(input) : input;
    Variable loss = rate - count * (log_input ? input : log(input + epsilon));
    if (!full) return loss;
    const Variable n = elementwise_max(count, 1);
    const Variable stirling = log(n) * (n + 0.5) - n + std::log(2 * std::numbers::pi) / 2;
    return loss + layers::where(greater_than(count, 1), stirling, 0);
  });
}

Variable gaussian_loss(const Variable &input, const Variable &label, const Variable &variance,
                       bool full, double epsilon, Where where) {
  return compose("gaussian_loss", where, [&] {
    const Variable given = rankOf(variance) < rankOf(input) ? unsqueeze(variance, -1) : variance;
    const Variable spread = withValue(given, elementwise_max(given, epsilon));
    const Variable scaled = squared_error(input, label) / spread;
    return (scaled + log(spread) + (full ? std::log(2 * std::numbers::pi) : 0)) * 0.5;
  });
}

Variable logistic_loss(const Variable &logit, const Variable &label, const MaybeVariable &weight,
                       const MaybeVariable &positive_weight, Where where) {
  return compose("logistic_loss", where, [&] {
    const std::vector<Variable> both = broadcast_together({logit, labelFor(logit, label)});
    Variable loss = sigmoid_cross_entropy_with_logits(both[0], both[1]);
    if (positive_weight) {
      const Variable extra = both[1] * (*positive_weight - 1);
      loss = loss + extra * softplus(-logit);
    }
    return weight ? loss * *weight : loss;
  });
}

Variable focal_loss(const Variable &logit, const Variable &label, double alpha, double gamma,
                    Where where) {
  return compose("focal_loss", where, [&] {
    const Variable y = labelFor(logit, label);
    const Variable flipped = 1 - 2 * y;
    const Variable missed = y + sigmoid(logit) * flipped;
    const Variable focus = power(missed, gamma);
    const Variable weight = focus * (y * (2 * alpha - 1) + (1 - alpha));
    return logistic_loss(logit, y, weight);
  });
}

Variable soft_margin_loss(const Variable &input, const Variable &label, Where where) {
  return compose("soft_margin_loss", where,
                 [&] { return softplus(-(input * labelFor(input, label))); });
}

Variable margin_ranking_loss(const Variable &input, const Variable &other, const Variable &label,
                             double margin, Where where) {
  return compose("margin_ranking_loss", where, [&] {
    const Variable lead = input - other;
    return relu(margin - lead * labelFor(lead, label));
  });
}

Variable hinge_embedding_loss(const Variable &input, const Variable &label, double margin,
                              Where where) {
  return compose("hinge_embedding_loss", where, [&] {
    const Variable y = labelFor(input, label);
    return bySign(y, input, relu(margin - input));
  });
}

Variable cosine_embedding_loss(const Variable &x, const Variable &y, const Variable &label,
                               double margin, Where where) {
  return compose("cosine_embedding_loss", where, [&] {
    const Variable cosine = cosine_similarity(x, y, -1, /*epsilon=*/1e-11);
    const Variable signs = labelFor(cosine, label);
    const Variable apart = 1 - cosine;
    return bySign(signs, apart, relu(cosine - margin));
  });
}

Variable kl_divergence(const Variable &input, const Variable &label, Where where) {
  return compose("kl_divergence", where, [&] {
    const Variable p = labelFor(input, label);
    const Variable isAbsent = less_equal(p, 0);
    const Variable gap = log(layers::where(isAbsent, 1, p)) - input;
    return p * layers::where(isAbsent, 0, gap);
  });
}

Variable triplet_loss(const Variable &near, const Variable &far, const MaybeVariable &other_far,
                      double margin, Where where) {
  return compose("triplet_loss", where, [&] {
    require(margin >= 0, "the margin cannot be negative, but is {}", margin);
    return relu(near - (other_far ? elementwise_min(far, *other_far) : far) + margin);
  });
}

}  // namespace fleet::layers
