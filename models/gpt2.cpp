// Radford et al., 2019.

#include <cmath>

#include "parts.h"

namespace fleet::models {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)

constexpr std::int64_t kPositions = 1024;
constexpr std::int64_t kTokens = 50'257;

struct Size {
  std::int64_t layers, width, heads, vocabulary = kTokens, length = kPositions;
};

struct Network {
  Network(Choices &choices, const Size &size)
      : layers(choices.layers("n_layer", size.layers, 12)),
        width(choices.sized<std::int64_t>("n_embd", size.width, 768)),
        heads(choices.heads("n_head", size.heads, width)),
        inner(choices.config.find<std::int64_t>("n_inner").value_or(4 * width)),
        positions(choices.config.take("n_positions", kPositions)),
        epsilon(choices.config.take("layer_norm_epsilon", 1e-5)),
        activation(activationOf(choices.config, "activation_function", /*approximates=*/true)),
        scalesByWidth(choices.config.take("scale_attn_weights", true)),
        scalesByLayer(choices.config.take("scale_attn_by_inverse_layer_idx", false)),
        isTied(choices.config.take("tie_word_embeddings", true)),
        deviation(choices.config.find<double>("initializer_range").value_or(0.02)),
        embeddingDropout(choices.dropout(0.1, "embd_pdrop")),
        attentionDropout(choices.dropout(0.1, "attn_pdrop")),
        dropout(choices.dropout(0.1, "resid_pdrop")) {
    choices.config.fix("n_inner", inner, 4 * width);
    choices.config.require("add_cross_attention", false);
    // transformers lets these keys replace the keys above.
    choices.config.require("num_hidden_layers", layers, /*isSaved=*/false);
    choices.config.require("hidden_size", width, /*isSaved=*/false);
    choices.config.require("num_attention_heads", heads, /*isSaved=*/false);
    choices.config.require("max_position_embeddings", positions, /*isSaved=*/false);
  }

  std::int64_t layers, width, heads, inner, positions;
  double epsilon;
  Activation activation;
  bool scalesByWidth, scalesByLayer, isTied;
  double deviation, embeddingDropout, attentionDropout, dropout;
};

/// A linear layer in GPT-2's layout, whose weight is [features, size].
Variable projected(const Variable &x, std::int64_t size, const std::string &name,
                   double deviation) {
  return fc(
      x, size,
      {.num_flatten_dims = -1,
       .param_attr = {.name = name + ".weight", .initializer = initializer::Normal(0, deviation)},
       .bias_attr = ParamAttr{.name = name + ".bias"}});
}

Variable block(Variable x, const Network &net, std::int64_t layer) {
  const std::string name = numbered("h", layer);
  const double ofResidual = net.deviation / std::sqrt(2 * net.layers);
  const Variable all = projected(normalized(x, name + ".ln_1", net.epsilon), 3 * net.width,
                                 name + ".attn.c_attn", net.deviation);
  Variables thirds;
  for (const int third : {0, 1, 2})
    thirds.push_back(slice(all, 2, third * net.width, (third + 1) * net.width));
  const std::int64_t headWidth = net.width / net.heads;
  const double scale = (net.scalesByWidth ? 1 : std::sqrt(headWidth)) /
                       static_cast<double>(net.scalesByLayer ? layer + 1 : 1);
  const Variable seen = scaled_dot_product_attention(
      scale == 1 ? thirds[0] : thirds[0] * scale, thirds[1], thirds[2],
      {.num_heads = net.heads, .causal = true, .dropout_rate = net.attentionDropout});
  x = x + dropped(projected(seen, net.width, name + ".attn.c_proj", ofResidual), net.dropout);
  const Variable inner = projected(normalized(x, name + ".ln_2", net.epsilon), net.inner,
                                   name + ".mlp.c_fc", net.deviation);
  return x + dropped(projected(net.activation(inner), net.width, name + ".mlp.c_proj", ofResidual),
                     net.dropout);
}

}  // namespace

Model gpt2(const Options &options) {
  Choices choices("gpt2", options, {"vocab_size", "seq_len", "dropout"});
  const auto size = choices.preset<Size>({{"tiny", {1, 16, 2, 50, 12}},
                                          {"mini", {2, 128, 4, 10'000, 64}},
                                          {"base", {12, 768, 12}},
                                          {"medium", {24, 1024, 16}},
                                          {"large", {36, 1280, 20}},
                                          {"xl", {48, 1600, 25}}});
  const Network net(choices, size);
  const std::int64_t vocabulary = choices.vocabulary(size.vocabulary);
  const std::int64_t length = choices.length(size.length, net.positions);
  const Variable ids = sequence_data("ids");
  const Variable next = sequence_data("next_ids", {.like = ids});

  const Initializer normal = initializer::Normal(0, net.deviation);
  Variable x = embedded(ids, {vocabulary, net.width}, "wte", normal);
  x = dropped(x + embedded(positionsOf(ids), {net.positions, net.width}, "wpe", normal),
              net.embeddingDropout);
  Variables blocks;
  for (std::int64_t layer = 0; layer < net.layers; ++layer)
    x = blocks.emplace_back(block(x, net, layer));
  const Variable logits =
      fc(normalized(x, "ln_f", net.epsilon), vocabulary,
         {.num_flatten_dims = -1,
          .param_attr = net.isTied ? ParamAttr{.name = "wte.weight"}
                                   : ParamAttr{.name = "lm_head.weight", .initializer = normal},
          .bias_attr = std::nullopt,
          .transpose_weight = true});
  Model model = languageModel(logits, next, optimizer::Adam(1e-4));
  model.checkpoints = blocks;
  model.seq_len = length;
  choices.config.note("architectures", Names{"GPT2LMHeadModel"});
  return choices.declare(model, {.head = {"lm_head."}, .embeddings = {"wte."}});
}

const Registration kGpt2Model("gpt2", gpt2);

}  // namespace fleet::models
