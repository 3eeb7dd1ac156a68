// Devlin et al., 2019.

#include <algorithm>

#include "parts.h"

namespace fleet::models {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)

struct Size {
  std::int64_t layers, width, heads, vocabulary, length;
};

struct Network {
  Network(Choices &choices, const Size &size)
      : layers(choices.layers("num_hidden_layers", size.layers, 12)),
        width(choices.sized<std::int64_t>("hidden_size", size.width, 768)),
        heads(choices.heads("num_attention_heads", size.heads, width)),
        inner(choices.sized<std::int64_t>("intermediate_size", 4 * size.width, 3072)),
        vocabulary(choices.vocabulary(size.vocabulary)),
        positions(choices.config.take<std::int64_t>("max_position_embeddings", 512)),
        segments(choices.config.take<std::int64_t>("type_vocab_size", 2)),
        epsilon(choices.config.take("layer_norm_eps", 1e-12)),
        activation(activationOf(choices.config, "hidden_act", /*approximates=*/false)),
        normal(initializer::Normal(
            0, choices.config.find<double>("initializer_range").value_or(0.02))),
        attentionDropout(choices.dropout(0.1, "attention_probs_dropout_prob")),
        dropout(choices.dropout(0.1, "hidden_dropout_prob")) {
    choices.config.require("position_embedding_type", "absolute");
    choices.config.require("is_decoder", false);
    choices.config.require("add_cross_attention", false);
  }

  [[nodiscard]] Variable dense(const Variable &x, std::int64_t size,
                               const std::string &name) const {
    return linear(x, size, name, normal);
  }

  std::int64_t layers, width, heads, inner, vocabulary, positions, segments;
  double epsilon;
  Activation activation;
  Initializer normal;
  double attentionDropout, dropout;
};

/// Runs the encoder, and returns the result of each layer.
Variables encode(const Variable &ids, const Variable &segments, const Network &net) {
  const auto table = [&](const Variable &rows, std::int64_t count, const std::string &name) {
    return embedded(rows, {count, net.width}, "bert.embeddings." + name + "_embeddings",
                    net.normal);
  };
  const auto added = [&](const Variable &x, const Variable &change, const std::string &name) {
    return normalized(x + dropped(net.dense(change, net.width, name + ".dense"), net.dropout),
                      name + ".LayerNorm", net.epsilon);
  };
  Variable x = table(ids, net.vocabulary, "word");
  x = x + table(positionsOf(ids), net.positions, "position");
  x = x + table(segments, net.segments, "token_type");
  x = dropped(normalized(x, "bert.embeddings.LayerNorm", net.epsilon), net.dropout);
  const AttentionOptions attention{
      .num_heads = net.heads, .mask = greater_equal(ids, 0), .dropout_rate = net.attentionDropout};
  Variables results;
  for (std::int64_t layer = 0; layer < net.layers; ++layer) {
    const std::string name = numbered("bert.encoder.layer", layer);
    const Variable queries = net.dense(x, net.width, name + ".attention.self.query");
    const Variable keys = net.dense(x, net.width, name + ".attention.self.key");
    const Variable values = net.dense(x, net.width, name + ".attention.self.value");
    x = added(x, scaled_dot_product_attention(queries, keys, values, attention),
              name + ".attention.output");
    x = results.emplace_back(
        added(x, net.activation(net.dense(x, net.inner, name + ".intermediate.dense")),
              name + ".output"));
  }
  return results;
}

Variable pooled(const Variable &x, const Network &net) {
  const Variable first = reshape(take(x, fill_constant({-1, 1}, 0, DType::Int64)), {0, -1});
  return tanh(net.dense(first, first.shape()[1], "bert.pooler.dense"));
}

constexpr const char *kClassifier = "BertForSequenceClassification";
constexpr const char *kSingleLabel = "single_label_classification";

bool isClassifier(const Config &config) {
  return std::ranges::count(config.find<Names>("architectures").value_or(Names()), kClassifier) > 0;
}

/// A saved head may give scores for regression or for several labels, which a softmax would spoil.
void requireOneLabel(const Config &config) {
  const std::optional<std::string> problem = config.find<std::string>("problem_type");
  if (problem ? *problem == kSingleLabel : config.classes() != 1) return;
  config.refuse(problem                                   ? "problem_type"
                : config.find<std::int64_t>("num_labels") ? "num_labels"
                                                          : "id2label",
                "Fleet's classifier picks one of several classes; give class_num to train one");
}

Model classify(Choices &choices, const Network &net) {
  const bool hasHead = isClassifier(choices.config);
  if (hasHead && !choices.options().class_num) requireOneLabel(choices.config);
  const std::int64_t classes = choices.classes(2, /*followsConfig=*/hasHead);
  const double dropout = choices.dropout(net.dropout, "classifier_dropout");
  choices.config.note("architectures", Names{kClassifier});
  choices.config.note("problem_type", kSingleLabel);

  const Variable ids = sequence_data("ids");
  const Variable label = data("label", {1}, DType::Int64);
  const Variables layers = encode(ids, elementwise_min(ids, 0), net);
  const Variable logits =
      net.dense(dropped(pooled(layers.back(), net), dropout), classes, "classifier");
  Model model = classifier(logits, label, optimizer::AdamW(2e-5), "wrapped_sentences");
  model.checkpoints = layers;
  return model;
}

Model pretrain(Choices &choices, const Network &net) {
  if (choices.options().class_num)
    choices.refuse("has no use for class_num unless its task is classify");
  if (net.segments < 2)
    choices.config.refuse("type_vocab_size", "pre-training tells two sentences apart");
  choices.config.require("tie_word_embeddings", true);
  choices.config.note("architectures", Names{"BertForPreTraining"});

  const Variable ids = sequence_data("ids");
  const Variable segments = sequence_data("segments", {.like = ids});
  const Variable places = sequence_data("masked_positions");
  const Variable hidden = sequence_data("masked_ids", {.like = places});
  const Variable isRandom = data("is_random", {1}, DType::Int64);
  const Variables layers = encode(ids, segments, net);

  const Variable x = net.activation(
      net.dense(take(layers.back(), places), net.width, "cls.predictions.transform.dense"));
  const Variable logits =
      fc(normalized(x, "cls.predictions.transform.LayerNorm", net.epsilon), net.vocabulary,
         {.num_flatten_dims = -1,
          .param_attr = {.name = "bert.embeddings.word_embeddings.weight"},
          .bias_attr = ParamAttr{.name = "cls.predictions.bias"},
          .transpose_weight = true});
  const TokenMean masked(hidden);
  Model model = tokenClassifier(logits, hidden, masked, optimizer::AdamW(1e-4), "masked_text");
  const Variable relation = net.dense(pooled(layers.back(), net), 2, "cls.seq_relationship");
  model.measures.push_back({"perplexity", "perplexity", {model.loss, masked.count}});
  model.measures.push_back({"next_sentence_accuracy", "mean", {accuracy(relation, isRandom)}});
  const Variable relationLoss = mean(softmax_with_cross_entropy(relation, isRandom));
  model.measures.push_back({"loss", "mean", {model.loss, masked.count}});
  model.measures.push_back({"loss", "mean", {relationLoss}});
  model.loss = model.loss + relationLoss;
  model.output = where(masked.isToken, reshape(topk(logits, 1).indices, {0, 0}), -1);
  model.checkpoints = layers;
  return model;
}

}  // namespace

Model bert(const Options &options) {
  Choices choices("bert", options, {"task", "class_num", "vocab_size", "seq_len", "dropout"});
  const auto size = choices.preset<Size>({{"tiny", {1, 16, 2, 50, 12}},
                                          {"mini", {2, 128, 2, 10'001, 64}},
                                          {"base", {12, 768, 12, 30'522, 128}},
                                          {"large", {24, 1024, 16, 30'522, 128}}});
  const Network net(choices, size);
  const std::optional<std::int64_t> cut = choices.cut(net.positions);
  const std::string task =
      options.task.value_or(isClassifier(choices.config) ? "classify" : "pretrain");
  if (task != "pretrain" && task != "classify") choices.refuse("has no task '" + task + "'");

  Model model = task == "pretrain" ? pretrain(choices, net) : classify(choices, net);
  model.seq_len = cut.value_or(std::min(size.length, net.positions));
  model.max_length = cut.value_or(net.positions);
  model.vocab_size = net.vocabulary;
  return choices.declare(model, {.head = {"bert.pooler.", "classifier.", "cls."},
                                 .embeddings = {"bert.embeddings.word_embeddings."}});
}

const Registration kBertModel("bert", bert);

}  // namespace fleet::models
