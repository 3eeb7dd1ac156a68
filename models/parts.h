#pragma once

// What the predefined models share.

#include "choices.h"
#include "fleet/error.h"
#include "fleet/sequence_layers.h"

namespace fleet::models {

/// The inputs of a classifier of images.
struct ImageInputs {
  ImageInputs(Choices &choices, std::int64_t usualSize);

  bool isCifar;
  std::int64_t classes;
  Variable pixel, label;
};

/// A model with the mean cross-entropy of `logits`, their accuracy, and their probabilities as
/// output.
[[nodiscard]] Model classifier(const Variable &logits, const Variable &label, Optimizer optimizer,
                               std::string reader);
/// A classifier() of images, which also reports the top-five accuracy.
[[nodiscard]] Model imageClassifier(const Variable &logits, const ImageInputs &inputs,
                                    Optimizer optimizer);

/// Means over the labels that are not padding, of all trainers.
struct TokenMean {
  explicit TokenMean(const Variable &labels);
  [[nodiscard]] Variable operator()(const Variable &terms) const;

  Variable isToken, count;
};
/// A model with the mean cross-entropy of `logits` over the labels that are not padding, and its
/// accuracy on them.
[[nodiscard]] Model tokenClassifier(const Variable &logits, const Variable &labels,
                                    const TokenMean &mean, Optimizer optimizer, std::string reader);
/// A tokenClassifier() that also declares its whole loss to be a mean over those tokens.
[[nodiscard]] Model tokenPredictor(const Variable &logits, const Variable &labels,
                                   const TokenMean &mean, Optimizer optimizer, std::string reader);
/// A tokenPredictor() that also reports the perplexity, and gives its best tokens as output.
[[nodiscard]] Model languageModel(const Variable &logits, const Variable &next,
                                  Optimizer optimizer);

/// A linear layer on the last dimension, with the parameters `NAME.weight` and `NAME.bias`. The
/// weight is [size, features].
[[nodiscard]] Variable linear(const Variable &x, std::int64_t size, const std::string &name,
                              const std::optional<Initializer> &initializer = {},
                              Where where = Where::current());
[[nodiscard]] Variable normalized(const Variable &x, const std::string &name, double epsilon,
                                  Where where = Where::current());
[[nodiscard]] Variable embedded(const Variable &ids, const Shape &size, const std::string &name,
                                const std::optional<Initializer> &initializer = {},
                                Where where = Where::current());
using Activation = std::function<Variable(const Variable &)>;
/// Returns the activation that `key` names in Hugging Face's words. Without the key, it is GELU.
[[nodiscard]] Activation activationOf(Config &config, const std::string &key, bool approximates);
/// A dropout that scales up the values that it keeps. A rate of 0 adds nothing to the program.
[[nodiscard]] Variable dropped(const Variable &x, double rate, Where where = Where::current());
/// Each token's position, and -1 for padding.
[[nodiscard]] Variable positionsOf(const Variable &ids);

struct ConvolutionOptions {
  std::int64_t stride = 1;
  std::int64_t groups = 1;
  Act act = Act::Relu;
};
/// A padded convolution with no bias, `NAME.convolution`, and its batch norm, `NAME.normalization`.
[[nodiscard]] Variable convolved(const Variable &x, std::int64_t filters, std::int64_t size,
                                 const std::string &name, const ConvolutionOptions &options = {},
                                 Where where = Where::current());

inline std::string numbered(const std::string &stem, std::int64_t number) {
  return stem + "." + std::to_string(number);
}

}  // namespace fleet::models
