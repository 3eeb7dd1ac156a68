// Devlin et al., 2019.

#include "parts.h"

namespace fleet::models {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)

constexpr double kEpsilon = 1e-12;
constexpr std::int64_t kPositions = 512;

struct Size {
  std::int64_t layers, width, heads, vocabulary, length;
};

Variable dense(const Variable &x, std::int64_t size, const std::string &name) {
  return linear(x, size, name, initializer::Normal(0, 0.02));
}

/// The result of each layer.
Variables encode(const Variable &ids, const Variable &segments, const Size &size, double dropout) {
  const auto table = [&](const Variable &rows, std::int64_t count, const std::string &name) {
    return embedded(rows, {count, size.width}, "bert.embeddings." + name + "_embeddings",
                    initializer::Normal(0, 0.02));
  };
  const auto added = [&](const Variable &x, const Variable &change, const std::string &name) {
    return normalized(x + dropped(dense(change, size.width, name + ".dense"), dropout),
                      name + ".LayerNorm", kEpsilon);
  };
  Variable x = table(ids, size.vocabulary, "word");
  x = x + table(positionsOf(ids), kPositions, "position");
  x = x + table(segments, 2, "token_type");
  x = dropped(normalized(x, "bert.embeddings.LayerNorm", kEpsilon), dropout);
  const AttentionOptions attention{
      .num_heads = size.heads, .mask = greater_equal(ids, 0), .dropout_rate = dropout};
  Variables results;
  for (std::int64_t layer = 0; layer < size.layers; ++layer) {
    const std::string name = numbered("bert.encoder.layer", layer);
    const Variable queries = dense(x, size.width, name + ".attention.self.query");
    const Variable keys = dense(x, size.width, name + ".attention.self.key");
    const Variable values = dense(x, size.width, name + ".attention.self.value");
    x = added(x, scaled_dot_product_attention(queries, keys, values, attention),
              name + ".attention.output");
    x = results.emplace_back(
        added(x, gelu(dense(x, 4 * size.width, name + ".intermediate.dense")), name + ".output"));
  }
  return results;
}

Variable pooled(const Variable &x) {
  const Variable first = reshape(take(x, fill_constant({-1, 1}, 0, DType::Int64)), {0, -1});
  return tanh(dense(first, first.shape()[1], "bert.pooler.dense"));
}

Model classify(const Size &size, double dropout, std::int64_t classes) {
  const Variable ids = sequence_data("ids");
  const Variable label = data("label", {1}, DType::Int64);
  const Variables layers = encode(ids, elementwise_min(ids, 0), size, dropout);
  const Variable logits = dense(dropped(pooled(layers.back()), dropout), classes, "classifier");
  Model model = classifier(logits, label, optimizer::AdamW(2e-5), "wrapped_sentences");
  model.checkpoints = layers;
  return model;
}

Model pretrain(const Size &size, double dropout) {
  const Variable ids = sequence_data("ids");
  const Variable segments = sequence_data("segments", {.like = ids});
  const Variable places = sequence_data("masked_positions");
  const Variable hidden = sequence_data("masked_ids", {.like = places});
  const Variable isRandom = data("is_random", {1}, DType::Int64);
  const Variables layers = encode(ids, segments, size, dropout);

  const Variable x =
      gelu(dense(take(layers.back(), places), size.width, "cls.predictions.transform.dense"));
  const Variable logits =
      fc(normalized(x, "cls.predictions.transform.LayerNorm", kEpsilon), size.vocabulary,
         {.num_flatten_dims = -1,
          .param_attr = {.name = "bert.embeddings.word_embeddings.weight"},
          .bias_attr = ParamAttr{.name = "cls.predictions.bias"},
          .transpose_weight = true});
  const TokenMean masked(hidden);
  Model model = tokenPredictor(logits, hidden, masked, optimizer::AdamW(1e-4), "masked_text");
  const Variable relation = dense(pooled(layers.back()), 2, "cls.seq_relationship");
  model.measures.push_back({"perplexity", "perplexity", {model.loss, masked.count}});
  model.measures.push_back({"next_sentence_accuracy", "mean", {accuracy(relation, isRandom)}});
  model.loss = model.loss + mean(softmax_with_cross_entropy(relation, isRandom));
  model.output = where(masked.isToken, reshape(topk(logits, 1).indices, {0, 0}), -1);
  model.checkpoints = layers;
  return model;
}

}  // namespace

Model bert(const Options &options) {
  const Choices choices("bert", options, {"task", "class_num", "vocab_size", "seq_len", "dropout"});
  auto size = choices.among<Size>({{"tiny", {1, 16, 2, 50, 12}},
                                   {"mini", {2, 128, 2, 10'001, 64}},
                                   {"base", {12, 768, 12, 30'522, 128}},
                                   {"large", {24, 1024, 16, 30'522, 128}}});
  size.vocabulary = options.vocab_size.value_or(size.vocabulary);
  size.length = options.seq_len.value_or(size.length);
  const std::string task = options.task.value_or("pretrain");
  if (task != "pretrain" && task != "classify") choices.refuse("has no task '" + task + "'");
  if (task == "pretrain" && options.class_num)
    choices.refuse("has no use for class_num unless its task is classify");
  if (size.length > kPositions)
    choices.refuse("takes a seq_len of at most " + std::to_string(kPositions));

  const double dropout = options.dropout.value_or(0.1);
  Model model = task == "pretrain" ? pretrain(size, dropout)
                                   : classify(size, dropout, options.class_num.value_or(2));
  model.seq_len = size.length;
  model.vocab_size = size.vocabulary;
  return model;
}

}  // namespace fleet::models
