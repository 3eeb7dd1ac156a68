#include <cmath>

#include "choices.h"
#include "fleet/layers.h"
#include "fleet/models.h"

namespace fleet::models {

Model mnist() {
  constexpr int kClasses = 10;
  constexpr int kFeatures = 50 * 4 * 4;

  Variable x = layers::data("pixel", {1, 28, 28});
  const Variable label = layers::data("label", {1}, DType::Int64);
  for (const int filters : {20, 50}) {
    x = layers::conv2d(x, filters, 5, {.act = Act::Relu});
    x = layers::pool2d(x, {.pool_size = 2, .pool_stride = 2});
  }
  const double scale = std::sqrt(2.0 / kClasses) / kFeatures;
  const Variable prediction = layers::fc(
      x, kClasses,
      {.act = Act::Softmax, .param_attr = {.initializer = initializer::Normal(0, scale)}});
  return {.loss = layers::mean(layers::cross_entropy(prediction, label)),
          .accuracy = layers::accuracy(prediction, label),
          .optimizer = optimizer::Adam(0.001),
          .reader = "idx",
          .output = prediction};
}

const Registration kMnistModel("mnist", [](const Options &options) {
  requireOnly("mnist", options, {});
  return mnist();
});

}  // namespace fleet::models
