#include <cmath>

#include "choices.h"
#include "fleet/layers.h"
#include "fleet/models.h"

namespace fleet::models {

Model ctr(const CtrOptions &options) {
  constexpr int kDense = 13;
  constexpr int kSlots = 26;
  const layers::EmbeddingOptions table{
      .is_sparse = true,
      .is_distributed = options.is_distributed,
      .param_attr = {.name = "SparseFeatFactors",
                     .initializer = initializer::Uniform(-0.01, 0.01)}};
  const auto embed = [&](const std::string &name, int slots) {
    const Variable ids = layers::data(name, {slots}, DType::Int64);
    return layers::reshape(layers::embedding(ids, {options.rows, options.width}, table), {0, -1});
  };

  const Variable dense = layers::data("dense_feature", {kDense});
  std::vector<Variable> features;
  if (options.input_per_slot) {
    for (int slot = 1; slot <= kSlots; ++slot) features.push_back(embed(std::to_string(slot), 1));
  } else {
    features.push_back(embed("ids", kSlots));
  }
  features.push_back(dense);
  const Variable label = layers::data("click", {1}, DType::Int64);

  const auto connect = [](const Variable &x, std::int64_t size, Act act) {
    const double scale = 1 / std::sqrt(3.0 * static_cast<double>(x.shape()[1]));
    return layers::fc(x, size,
                      {.act = act, .param_attr = {.initializer = initializer::Normal(0, scale)}});
  };
  Variable x = layers::concat(features, 1);
  for (const std::int64_t size : options.hidden) x = connect(x, size, Act::Relu);
  const Variable prediction = connect(x, 2, Act::Softmax);
  return {.loss = layers::mean(layers::cross_entropy(prediction, label)),
          .accuracy = layers::accuracy(prediction, label),
          .optimizer = optimizer::Adam(0.001, {.lazy_mode = true}),
          .reader = "criteo",
          .prediction = prediction};
}

const Registration kCtrModel("ctr", [](const Options &options) {
  requireOnly("ctr", options, {"is_distributed"});
  return ctr({.is_distributed = options.is_distributed,
              .input_per_slot = options.text_format.value_or("criteo") != "criteo"});
});

}  // namespace fleet::models
