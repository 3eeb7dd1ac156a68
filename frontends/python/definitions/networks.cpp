#include "fleet/network_layers.h"
#include "frontends/python/define.h"

namespace fleet::python {
namespace {

Variable dropoutOf(const Variable &x, double rate, const Maybe<std::vector<int>> &axes,
                   bool training, bool upscales, Where where) {
  const layers::DropoutOptions options{!training, upscales};
  return axes ? layers::dropout_along(x, rate, *axes, options, where)
              : layers::dropout(x, rate, options, where);
}

void defineNetworks(nb::module_ &m) {
  using namespace layers;  // NOLINT(google-build-using-namespace)
  define(m, "linear", linear, {"x", "weight", "bias"});
  define(m, "bilinear", bilinear, {"x1", "x2", "weight", "bias"});
  define(m, "row_conv", lookahead_convolution, {"input", "filter"});
  define(m, "batch_norm", normalize_channels,
         {"x", "weight", "bias", "running_mean", "running_var", "momentum", "epsilon", "is_test"});
  define(m, "layer_norm", normalize_last, {"x", "dims", "weight", "bias", "epsilon"});
  define(m, "group_norm", normalize_groups, {"x", "groups", "weight", "bias", "epsilon"});
  define(m, "rms_norm", rms_norm, {"x", "dims", "weight", "epsilon"});
  define(m, "local_response_norm", local_response_norm, {"x", "size", "alpha", "beta", "k"});
  define(m, "data_norm", normalize_by_sums,
         {"input", "steps", "means", "variances", "summary_decay_rate", "epsilon"});
  define(m, "spectral_norm", normalize_spectrum, {"weight", "u", "v", "dim", "power_iters", "eps"});
  define(m, "track_spectrum", track_spectrum, {"weight", "u", "v", "dim", "iterations", "eps"});
  define(m, "attention_weights", attention_weights, {"query", "key", "attn_mask"});
  define(m, "normalize", normalize, {"x", "p", "axis", "epsilon"});
  define(m, "cosine_similarity", cosine_similarity, {"x1", "x2", "axis", "eps"});
  define(m, "pairwise_distance", pairwise_distance, {"x", "y", "p", "epsilon", "keepdim"});
  define(m, "dropout", dropoutOf, {"x", "p", "axis", "training", "upscales"});
  define(m, "alpha_dropout", alpha_dropout, {"x", "p"});
  define(m, "rotary_embedding", rotary_embedding, {"x", "position_ids", "base", "interleaved"});
  define(m, "sequence_mask", length_mask, {"x", "maxlen"});
  define(m, "gather_tree", gather_tree, {"ids", "parents"});
}

const Definitions kNetworks("networks", defineNetworks);

}  // namespace
}  // namespace fleet::python
