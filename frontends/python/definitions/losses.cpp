#include "fleet/loss_layers.h"
#include "frontends/python/define.h"

namespace fleet::python {

template <>
inline constexpr std::string_view kWords<layers::Scores> = "logits probabilities logarithms";

namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)

Variable classLoss(const Variable &input, const Variable &label, Scores scores, int axis,
                   const MaybeVariable &weight, std::int64_t ignored, double smoothing,
                   bool average, Where where) {
  return class_loss(input, label, {scores, axis, weight, ignored, smoothing, average}, where);
}

void defineLosses(nb::module_ &m) {
  define(m, "l1_loss", absolute_error, {"input", "label"});
  define(m, "mse_loss", squared_error, {"input", "label"});
  define(m, "smooth_l1_loss", huber_loss, {"input", "label", "delta"});
  define(m, "poisson_nll_loss", poisson_loss, {"input", "label", "log_input", "full", "epsilon"});
  define(m, "gaussian_nll_loss", gaussian_loss, {"input", "label", "variance", "full", "epsilon"});
  define(m, "log_loss", log_loss, {"input", "label", "epsilon"});
  define(m, "binary_cross_entropy", binary_cross_entropy, {"input", "label"});
  define(m, "binary_cross_entropy_with_logits", logistic_loss,
         {"logit", "label", "weight", "pos_weight"});
  define(m, "sigmoid_focal_loss", focal_loss, {"logit", "label", "alpha", "gamma"});
  define(m, "soft_margin_loss", soft_margin_loss, {"input", "label"});
  define(m, "margin_ranking_loss", margin_ranking_loss, {"input", "other", "label", "margin"});
  define(m, "hinge_embedding_loss", hinge_embedding_loss, {"input", "label", "margin"});
  define(m, "cosine_embedding_loss", cosine_embedding_loss,
         {"input1", "input2", "label", "margin"});
  define(
      m, "cross_entropy", classLoss,
      {"input", "label", "scores", "axis", "weight", "ignore_index", "label_smoothing", "average"});
  define(m, "label_smooth", smooth_labels, {"label", "epsilon", "prior_dist"});
  define(m, "kl_div", kl_divergence, {"input", "label"});
  define(m, "dice_loss", dice_loss, {"input", "label", "epsilon"});
  define(m, "multi_margin_loss", multi_margin_loss, {"input", "label", "p", "margin", "weight"});
  define(m, "margin_cross_entropy", angular_margin,
         {"logits", "label", "margin1", "margin2", "margin3", "scale"});
  define(m, "tree_paths", tree_paths, {"label", "num_classes"});
  define(m, "hsigmoid_loss", hierarchical_loss,
         {"input", "path_table", "path_code", "weight", "bias", "is_sparse"});
  define(m, "nce", noise_contrastive_loss,
         {"input", "label", "weight", "bias", "num_neg_samples", "custom_dist", "is_sparse"});
  define(m, "log_uniform_noise", log_uniform_noise, {"num_total_classes"});
  define(m, "triplet_margin_loss", triplet_loss, {"near", "far", "other_far", "margin"});
  define(m, "npair_loss", npair_loss, {"anchor", "positive", "labels", "l2_reg"});
  define(m, "ctc_loss", ctc_loss_by_lengths,
         {"log_probs", "labels", "input_lengths", "label_lengths", "blank", "norm_by_times"});
  define(m, "rnnt_loss", transducer_loss,
         {"input", "label", "input_lengths", "label_lengths", "blank", "fastemit_lambda"});
}

const Definitions kLosses("losses", defineLosses);

}  // namespace
}  // namespace fleet::python
