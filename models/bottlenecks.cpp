// ResNet-50 (He et al., 2016) and SE-ResNeXt-50 (Hu et al., 2018).

#include "parts.h"

namespace fleet::models {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)

struct Size {
  std::vector<int> blocks;  ///< Of each stage.
  std::int64_t stem, image;
};

Size sizeOf(const Choices &choices) {
  return choices.among<Size>({{"tiny", {{1, 1}, 8, 32}},
                              {"mini", {{1, 1, 1, 1}, 16, 96}},
                              {"base", {{3, 4, 6, 3}, 64, 224}}});
}

Variable averaged(const Variable &x) {
  return reshape(pool2d(x, {.pool_type = PoolType::Avg, .global_pooling = true}), {0, -1});
}

/// Weighs each channel by what the whole image shows.
Variable excited(const Variable &x, const std::string &name) {
  constexpr std::int64_t kReduction = 16;
  const std::int64_t channels = x.shape()[1];
  const Variable squeezed = relu(linear(averaged(x), channels / kReduction, name + ".squeeze"));
  return elementwise_mul(x, sigmoid(linear(squeezed, channels, name + ".excite")), {.axis = 0});
}

/// With several `groups`, the blocks are SE-ResNeXt's.
std::vector<Variable> blocksOf(const Variable &pixel, const Size &size, const std::string &name,
                               std::int64_t groups) {
  Variable x = convolved(pixel, size.stem, 7, name + ".embedder.embedder", {.stride = 2});
  x = pool2d(x, {.pool_size = 3, .pool_stride = 2, .pool_padding = 1});
  std::vector<Variable> results;
  for (int stage = 0; stage < std::ssize(size.blocks); ++stage) {
    const std::int64_t outputs = 4 * size.stem << stage;
    const std::int64_t inner = outputs / (groups > 1 ? 2 : 4);
    for (int block = 0; block < size.blocks[stage]; ++block) {
      const std::string own =
          numbered(numbered(name + ".encoder.stages", stage) + ".layers", block);
      const std::int64_t stride = block == 0 && stage > 0 ? 2 : 1;
      const Variable shortcut = block > 0 ? x
                                          : convolved(x, outputs, 1, own + ".shortcut",
                                                      {.stride = stride, .act = Act::None});
      x = convolved(x, inner, 1, own + ".layer.0");
      x = convolved(x, inner, 3, own + ".layer.1", {.stride = stride, .groups = groups});
      x = convolved(x, outputs, 1, own + ".layer.2", {.act = Act::None});
      x = elementwise_add(shortcut, groups > 1 ? excited(x, own) : x, {.act = Act::Relu});
      results.push_back(x);
    }
  }
  return results;
}

Model finish(const std::vector<Variable> &blocks, const ImageInputs &inputs, double dropout) {
  const Variable logits =
      linear(dropped(averaged(blocks.back()), dropout), inputs.classes, "classifier.1");
  Model model = imageClassifier(logits, inputs, optimizer::Momentum(0.01, 0.9));
  model.checkpoints = blocks;
  return model;
}

}  // namespace

Model resnet(const Options &options) {
  if (options.data_set == "cifar10") {
    const Choices choices("resnet for cifar10", options, {"data_set"});
    return resnet_cifar10(choices.among<int>({{"tiny", 8}, {"mini", 20}, {"base", 32}}));
  }
  const Choices choices("resnet", options, {"data_set", "class_num", "image_size"});
  const Size size = sizeOf(choices);
  const ImageInputs inputs(choices, options, size.image);
  return finish(blocksOf(inputs.pixel, size, "resnet", 1), inputs, 0);
}

Model se_resnext50(const Options &options) {
  const Choices choices("se_resnext50", options,
                        {"data_set", "class_num", "image_size", "dropout"});
  const Size size = sizeOf(choices);
  const ImageInputs inputs(choices, options, size.image);
  return finish(blocksOf(inputs.pixel, size, "se_resnext", size.stem / 2), inputs,
                options.dropout.value_or(0.5));
}

}  // namespace fleet::models
