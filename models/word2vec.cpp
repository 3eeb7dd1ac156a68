#include "choices.h"
#include "fleet/composite_layers.h"
#include "fleet/layers.h"
#include "fleet/models.h"

namespace fleet::models {

Model word2vec(const Word2vecOptions &options) {
  const Variable context = layers::data("context", {options.context}, DType::Int64);
  const Variable word = layers::data("next_word", {1}, DType::Int64);
  const Variable vectors = layers::embedding(
      context, {options.vocabulary, options.width},
      {.is_sparse = true,
       .param_attr = {.name = "shared_w", .initializer = initializer::Uniform(-0.5, 0.5)}});
  const Variable hidden = layers::fc(vectors, options.hidden, {.act = Act::Sigmoid});
  const Variable logits = layers::fc(hidden, options.vocabulary);
  return {.loss = layers::mean(layers::softmax_with_cross_entropy(logits, word)),
          .accuracy = layers::accuracy(logits, word),
          .optimizer = optimizer::Adam(0.002, {.lazy_mode = true}),
          .reader = "ngrams"};
}

Model skip_gram(const SkipGramOptions &options) {
  const Variable word = layers::data("input_word", {1}, DType::Int64);
  const Variable near = layers::data("true_label", {1}, DType::Int64);
  const Variable drawn = layers::data("neg_label", {options.negatives}, DType::Int64);
  const auto embed = [&](const Variable &ids, const std::string &name, std::int64_t width,
                         const Initializer &first) {
    const Variable rows =
        layers::embedding(ids, {options.vocabulary, width},
                          {.is_sparse = true, .param_attr = {.name = name, .initializer = first}});
    return layers::reshape(rows, {0, -1, width});
  };
  const double bound = 0.5 / static_cast<double>(options.width);
  const Variable vector = embed(word, "emb", options.width, initializer::Uniform(-bound, bound));
  const Variable others = layers::concat({near, drawn}, 1);
  const Variable products =
      embed(others, "emb_w", options.width, initializer::Constant(0)) * vector;
  const Variable logits =
      layers::reduce_sum(products, {.dim = {2}}) +
      layers::reshape(embed(others, "emb_b", 1, initializer::Constant(0)), {0, -1});
  const Variable ofNear = layers::softplus(-layers::slice(logits, 1, 0, 1));
  const Variable ofDrawn = layers::softplus(layers::slice(logits, 1, 1, options.negatives + 1));
  return {
      .loss = layers::mean(layers::reduce_sum(layers::concat({ofNear, ofDrawn}, 1), {.dim = {1}})),
      .optimizer = optimizer::SGD(1)};
}

const Registration kWord2vecModel("word2vec", [](const Options &options) {
  requireOnly("word2vec", options, {});
  return word2vec();
});

}  // namespace fleet::models
