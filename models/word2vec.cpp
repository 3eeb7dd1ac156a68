#include "choices.h"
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

const Registration kWord2vecModel("word2vec", [](const Options &options) {
  requireOnly("word2vec", options, {});
  return word2vec();
});

}  // namespace fleet::models
