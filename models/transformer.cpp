// Vaswani et al., 2017, with each layer norm before its sublayer, as Paddle has it.

#include <cmath>

#include "translation.h"

namespace fleet::models {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)

constexpr double kEpsilon = 1e-5;
constexpr double kSmoothing = 0.1;

struct Size {
  std::int64_t layers, width, heads, vocabulary, length;
  double warmup, rate;
};

/// The keys and values that an attention sees.
struct Memory {
  Variable keys, values;
  std::optional<Variable> mask;
  bool causal = false;
};

struct Network {
  using Recall = std::function<Memory(const Memory &own, std::int64_t layer)>;

  [[nodiscard]] Variable embed(const Variable &ids, const std::string &name,
                               const std::optional<Variable> &first = {}) const {
    const double scale = std::sqrt(size.width);
    Variable x =
        embedded(ids, {size.vocabulary, size.width}, name, initializer::Normal(0, 1 / scale));
    if (first) x = unsqueeze(x, 1);
    return dropped(add_position_encoding(x * scale, first), dropout);
  }

  [[nodiscard]] Memory remember(const Variable &x, const std::string &name) const {
    return {linear(x, size.width, name + ".key"), linear(x, size.width, name + ".value")};
  }

  [[nodiscard]] Variable attend(const Variable &x, const Memory &memory,
                                const std::string &name) const {
    const Variable seen = scaled_dot_product_attention(
        linear(x, size.width, name + ".query"), memory.keys, memory.values,
        {size.heads, memory.mask, memory.causal, dropout});
    return dropped(linear(seen, size.width, name + ".output"), dropout);
  }

  /// Returns the result of each layer, and then the norm of the last result. `recall` turns a
  /// layer's own keys and values into all the keys and values that it sees. A decoder has a
  /// `source` for each layer.
  [[nodiscard]] Variables stack(Variable x, const std::string &name, const Recall &recall,
                                const std::vector<Memory> &source = {}) const {
    Variables results;
    for (std::int64_t layer = 0; layer < size.layers; ++layer) {
      const std::string own = numbered(name, layer);
      const Variable seen = normalized(x, own + ".self_norm", kEpsilon);
      x = x + attend(seen, recall(remember(seen, own + ".self"), layer), own + ".self");
      if (!source.empty())
        x = x + attend(normalized(x, own + ".cross_norm", kEpsilon), source[layer], own + ".cross");
      const Variable inner =
          relu(linear(normalized(x, own + ".feed_norm", kEpsilon), 4 * size.width, own + ".inner"));
      x = results.emplace_back(
          x + dropped(linear(dropped(inner, dropout), size.width, own + ".outer"), dropout));
    }
    results.push_back(normalized(x, name + ".norm", kEpsilon));
    return results;
  }

  [[nodiscard]] Variable logitsOf(const Variable &x, int kept) const {
    return fc(x, size.vocabulary,
              {.num_flatten_dims = kept,
               .param_attr = {.name = "target_embedding.weight"},
               .bias_attr = std::nullopt,
               .transpose_weight = true});
  }

  Size size;
  double dropout;
};

/// Translates by beam search, whose states are each layer's keys and values so far.
Beams search(const Size &size, std::vector<Memory> source, const Variable &sourceMask,
             std::int64_t beam) {
  const Network network{size, 0};
  const Variable mask = repeat_samples(sourceMask, beam);
  for (Memory &memory : source)
    memory = {repeat_samples(memory.keys, beam), repeat_samples(memory.values, beam), mask};
  const Variable places = positions(repeat_samples(fill_constant({-1, size.length}, 0), beam), 1);
  const auto step = [&](const Variable &ids, const Variable &position, const Variables &states) {
    const Variable isNow = unsqueeze(equal(places, position), 2);
    Variables next;
    const auto recall = [&](const Memory &own, std::int64_t layer) {
      next.push_back(where(isNow, own.keys, states[2 * layer]));
      next.push_back(where(isNow, own.values, states[2 * layer + 1]));
      return Memory{next[2 * layer], next[2 * layer + 1], less_equal(places, position)};
    };
    const Variable last =
        network.stack(network.embed(ids, "target_embedding", position), "decoder", recall, source)
            .back();
    return ScanResult{{network.logitsOf(last, 1)}, next};
  };
  const Variables initial(2 * size.layers, fill_constant({-1, size.length, size.width}, 0));
  return beam_search(initial, step, {beam, size.length, kBoundary, kBoundary, 0.6});
}

}  // namespace

Model transformer(const Options &options) {
  Choices choices("transformer", options, {"vocab_size", "seq_len", "beam_size", "dropout"});
  auto size = choices.among<Size>({{"tiny", {1, 16, 2, 50, 10, 10, 0.1}},
                                   {"mini", {2, 128, 4, 4000, 40, 200, 0.5}},
                                   {"base", {6, 512, 8, 37'000, 256, 4000, 1}},
                                   {"large", {6, 1024, 16, 37'000, 256, 4000, 1}}});
  size.vocabulary = choices.vocabulary(size.vocabulary);
  const std::optional<std::int64_t> cut = choices.cut();
  size.length = cut.value_or(size.length);
  const Network network{size, choices.dropout(choices.size() == "large" ? 0.3 : 0.1)};
  const SentencePairs pairs;

  const Variables encoded = network.stack(network.embed(pairs.source, "source_embedding"),
                                          "encoder", [&](const Memory &own, std::int64_t) {
                                            return Memory{own.keys, own.values, pairs.sourceMask};
                                          });
  std::vector<Memory> source;
  for (std::int64_t layer = 0; layer < size.layers; ++layer)
    source.emplace_back(network.remember(encoded.back(), numbered("decoder", layer) + ".cross"))
        .mask = pairs.sourceMask;
  const Variables decoded = network.stack(
      network.embed(pairs.previous, "target_embedding"), "decoder",
      [](const Memory &own, std::int64_t) {
        return Memory{.keys = own.keys, .values = own.values, .causal = true};
      },
      source);

  const Variable logits = network.logitsOf(decoded.back(), 2);
  const TokenMean mean(pairs.next);
  const LearningRate rate = noam_decay(static_cast<double>(size.width), size.warmup, size.rate);
  Model model =
      tokenPredictor(logits, pairs.next, mean,
                     optimizer::Adam(rate, {.beta2 = 0.98, .epsilon = 1e-9}), "parallel_text");
  model.measures.push_back({"perplexity", "perplexity", {model.loss, mean.count}});
  model.loss = (1 - kSmoothing) * model.loss -
               kSmoothing * mean(reduce_mean(log_softmax(logits), {.dim = {2}}));
  model.checkpoints = encoded;
  model.checkpoints.insert(model.checkpoints.end(), decoded.begin(), decoded.end());
  model.max_length = cut.value_or(kUncut);
  model.batch_tokens = 2048;
  translateWith(model, search(size, source, pairs.sourceMask, choices.beam(4)), pairs);
  return choices.declare(model, {.embeddings = {"source_embedding.", "target_embedding."}});
}

const Registration kTransformerModel("transformer", transformer);

}  // namespace fleet::models
