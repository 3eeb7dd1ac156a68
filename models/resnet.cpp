#include "fleet/error.h"
#include "fleet/layers.h"
#include "fleet/models.h"

namespace fleet::models {
namespace {

Variable convolve(const Variable &x, int filters, int size, int stride, Act act) {
  const Variable y = layers::conv2d(
      x, filters, size, {.stride = stride, .padding = size / 2, .bias_attr = std::nullopt});
  return layers::batch_norm(y, {.act = act});
}

Variable basicBlock(const Variable &x, int filters, int stride) {
  const Variable shortcut =
      x.shape()[1] == filters ? x : convolve(x, filters, 1, stride, Act::None);
  const Variable hidden = convolve(x, filters, 3, stride, Act::Relu);
  const Variable residual = convolve(hidden, filters, 3, 1, Act::None);
  return layers::elementwise_add(shortcut, residual, {.act = Act::Relu});
}

}  // namespace

Model resnet_cifar10(int depth) {
  if (depth < 8 || (depth - 2) % 6 != 0) {
    throw Error("a ResNet for CIFAR-10 has depth 8, 14, 20, ..., not " + std::to_string(depth));
  }
  const Variable pixel = layers::data("pixel", {3, 32, 32});
  const Variable label = layers::data("label", {1}, DType::Int64);
  Variable x = convolve(pixel, 16, 3, 1, Act::Relu);
  for (const int filters : {16, 32, 64}) {
    for (int block = 0; block < (depth - 2) / 6; ++block) {
      x = basicBlock(x, filters, block == 0 && filters > 16 ? 2 : 1);
    }
  }
  x = layers::pool2d(x, {.pool_size = 8, .pool_type = layers::PoolType::Avg});
  const Variable prediction = layers::fc(x, 10, {.act = Act::Softmax});
  return {.loss = layers::mean(layers::cross_entropy(prediction, label)),
          .accuracy = layers::accuracy(prediction, label),
          .optimizer = optimizer::Momentum(0.01, 0.9),
          .reader = "cifar10",
          .output = prediction};
}

}  // namespace fleet::models
