#pragma once

// Predefined models. Each adds its layers to the default main program. fleet/tdm.h has one more.

#include <string>

#include "fleet/optimizer.h"

namespace fleet::models {

struct Model {
  Variable loss;
  std::optional<Variable> accuracy;
  Optimizer optimizer;  ///< The one that the model is usually trained with.
  std::string
      reader;  ///< The format of its data: "idx", "cifar10", "criteo", "ngrams" or "values".
  std::optional<Variable> prediction;  ///< The probabilities, if the model is judged by their AUC.
};

/// Two convolutions and a classifier. Inputs: `pixel` [1, 28, 28] and `label` [1], of 10 classes.
[[nodiscard]] Model mnist();

/// He et al.'s residual network for CIFAR-10, of depth 6n + 2. Inputs: `pixel` [3, 32, 32] and
/// `label` [1].
[[nodiscard]] Model resnet_cifar10(int depth = 32);

struct CtrOptions {
  std::int64_t rows = 1'000'001;  ///< Of the one table that all slots share.
  std::int64_t width = 10;
  std::vector<std::int64_t> hidden = {400, 400, 400};
  bool is_distributed = false;
  bool input_per_slot = false;  ///< In place of `ids`, the inputs `1` to `26`, each of one id.
};

/// Paddle's CTR-DNN, for Criteo's click logs. Inputs: `dense_feature` [13], which Criteo's reader
/// gives as log1p of the counts; `ids` [26]; and `click` [1].
[[nodiscard]] Model ctr(const CtrOptions &options = {});

struct Word2vecOptions {
  std::int64_t vocabulary = 10'000;
  std::int64_t context = 4;
  std::int64_t width = 32;
  std::int64_t hidden = 256;
};

/// Paddle's word2vec, which learns its vectors by predicting the next word. Inputs: `context`
/// [context] and `next_word` [1].
[[nodiscard]] Model word2vec(const Word2vecOptions &options = {});

}  // namespace fleet::models
