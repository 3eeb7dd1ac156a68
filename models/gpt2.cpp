// Radford et al., 2019.

#include <cmath>

#include "parts.h"

namespace fleet::models {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)

constexpr double kEpsilon = 1e-5;
constexpr double kDeviation = 0.02;
constexpr std::int64_t kPositions = 1024;
constexpr std::int64_t kTokens = 50'257;

struct Size {
  std::int64_t layers, width, heads, vocabulary = kTokens, length = kPositions;
};

/// The weight is [features, size].
Variable projected(const Variable &x, std::int64_t size, const std::string &name,
                   double deviation = kDeviation) {
  return fc(
      x, size,
      {.num_flatten_dims = -1,
       .param_attr = {.name = name + ".weight", .initializer = initializer::Normal(0, deviation)},
       .bias_attr = ParamAttr{.name = name + ".bias"}});
}

Variable block(Variable x, const Size &size, double dropout, const std::string &name) {
  const double ofResidual = kDeviation / std::sqrt(2 * size.layers);
  const Variable all =
      projected(normalized(x, name + ".ln_1", kEpsilon), 3 * size.width, name + ".attn.c_attn");
  Variables thirds;
  for (const int third : {0, 1, 2})
    thirds.push_back(slice(all, 2, third * size.width, (third + 1) * size.width));
  const Variable seen = scaled_dot_product_attention(
      thirds[0], thirds[1], thirds[2],
      {.num_heads = size.heads, .causal = true, .dropout_rate = dropout});
  x = x + dropped(projected(seen, size.width, name + ".attn.c_proj", ofResidual), dropout);
  const Variable inner =
      projected(normalized(x, name + ".ln_2", kEpsilon), 4 * size.width, name + ".mlp.c_fc");
  return x + dropped(projected(gelu(inner, /*approximate=*/true), size.width, name + ".mlp.c_proj",
                               ofResidual),
                     dropout);
}

}  // namespace

Model gpt2(const Options &options) {
  const Choices choices("gpt2", options, {"vocab_size", "seq_len", "dropout"});
  auto size = choices.among<Size>({{"tiny", {1, 16, 2, 50, 12}},
                                   {"mini", {2, 128, 4, 10'000, 64}},
                                   {"base", {12, 768, 12}},
                                   {"medium", {24, 1024, 16}},
                                   {"large", {36, 1280, 20}},
                                   {"xl", {48, 1600, 25}}});
  size.vocabulary = options.vocab_size.value_or(size.vocabulary);
  size.length = options.seq_len.value_or(size.length);
  if (size.length > kPositions)
    choices.refuse("takes a seq_len of at most " + std::to_string(kPositions));
  const double dropout = options.dropout.value_or(0.1);
  const Variable ids = sequence_data("ids");
  const Variable next = sequence_data("next_ids", {.like = ids});

  Variable x =
      embedded(ids, {size.vocabulary, size.width}, "wte", initializer::Normal(0, kDeviation));
  x = dropped(x + embedded(positionsOf(ids), {kPositions, size.width}, "wpe",
                           initializer::Normal(0, kDeviation)),
              dropout);
  Variables blocks;
  for (std::int64_t layer = 0; layer < size.layers; ++layer)
    x = blocks.emplace_back(block(x, size, dropout, numbered("h", layer)));
  const Variable logits = fc(normalized(x, "ln_f", kEpsilon), size.vocabulary,
                             {.num_flatten_dims = -1,
                              .param_attr = {.name = "wte.weight"},
                              .bias_attr = std::nullopt,
                              .transpose_weight = true});
  Model model = languageModel(logits, next, optimizer::Adam(1e-4));
  model.checkpoints = blocks;
  model.seq_len = size.length;
  return model;
}

}  // namespace fleet::models
