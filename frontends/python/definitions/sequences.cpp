// The layers over lists, and the metrics that count across steps.

#include "fleet/counting_layers.h"
#include "fleet/list_layers.h"
#include "frontends/python/define.h"

namespace fleet::python {
namespace {

void defineSequences(nb::module_ &m) {
  define(m, "sequence_conv", layers::sequence_conv, {"input", "filter", "padding_start"});
  define(m, "sequence_softmax", layers::sequence_softmax, {"input"});
  define(m, "sequence_reverse", layers::sequence_reverse, {"x"});
  define(m, "sequence_concat", layers::sequence_concat, {"input"});
  define(m, "sequence_slice", layers::sequence_slice, {"input", "offset", "length"});
  define(m, "sequence_expand_as", layers::sequence_expand_as, {"x", "y"});
  define(m, "sequence_reshape", layers::sequence_reshape, {"input", "new_dim"});
  define(m, "sequence_enumerate", layers::sequence_enumerate, {"input", "win_size", "pad_value"});
  define(m, "sequence_scatter", layers::sequence_scatter, {"input", "index", "updates"});
  define(m, "sequence_pad",
         +[](const Variable &x, const Variable &value, Maybe<std::int64_t> length, Where where) {
           const auto [values, lengths] = layers::sequence_pad(x, value, length, where);
           return std::pair(values, lengths);
         },
         {"x", "pad_value", "maxlen"});
  define(m, "sequence_unpad", layers::sequence_unpad, {"x", "length"});
  define(m, "fill_empty_lists", layers::fill_empty_lists, {"pooled", "input", "pad_value"});
  define(m, "sequence_mean", layers::sequence_mean, {"x"});
  define(m, "dynamic_lstm", layers::dynamic_lstm,
         {"input", "weight", "bias", "initial", "is_reverse", "gate", "cell", "candidate"});
  define(m, "dynamic_gru", layers::dynamic_gru,
         {"input", "weight", "initial", "is_reverse", "origin_mode", "gate", "candidate"});
  define(m, "auc", layers::count_auc,
         {"input", "label", "positives", "negatives", "num_thresholds", "slide_steps"});
  define(m, "ctr_metric_bundle", layers::count_errors, {"input", "label", "totals"});
}

const Definitions kSequences("sequences", defineSequences);

}  // namespace
}  // namespace fleet::python
