// ResNet (He et al., 2016) and SE-ResNeXt-50 (Hu et al., 2018).

#include <numeric>

#include "parts.h"

namespace fleet::models {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)

struct Size {
  Sizes blocks;  ///< The number of blocks in each stage.
  std::int64_t stem, image;
};

std::vector<std::pair<std::string, Size>> sizes() {
  return {{"tiny", {{1, 1}, 8, 32}},
          {"mini", {{1, 1, 1, 1}, 16, 96}},
          {"base", {{3, 4, 6, 3}, 64, 224}}};
}

struct Network {
  explicit Network(const Size &size) : blocks(size.blocks), stem(size.stem) {
    for (std::size_t stage = 0; stage < blocks.size(); ++stage)
      channels.push_back(4 * stem << stage);
  }

  Sizes blocks, channels;  ///< The numbers of blocks and of channels in each stage.
  std::int64_t stem;
  std::int64_t groups = 1;  ///< With several groups, the blocks are SE-ResNeXt's.
  bool isBasic = false;     ///< A block has two 3 × 3 convolutions, and no bottleneck.
  bool stridesInFirstStage = false;
  /// A block strides in its first 1 × 1 convolution, and not in the 3 × 3 convolution.
  bool stridesInBottleneck = false;
};

Network resnetOf(Choices &choices, const Size &size) {
  Config &config = choices.config;
  Network net(size);
  net.blocks = choices.sized<Sizes>("depths", net.blocks, {3, 4, 6, 3});
  net.channels = choices.sized<Sizes>("hidden_sizes", net.channels, {256, 512, 1024, 2048});
  net.stem = choices.sized<std::int64_t>("embedding_size", net.stem, 64);
  net.isBasic = config.takeOneOf("layer_type", {{"bottleneck"}, {"basic"}}) == "basic";
  net.stridesInFirstStage = config.take("downsample_in_first_stage", false);
  net.stridesInBottleneck = config.take("downsample_in_bottleneck", false);
  config.require("hidden_act", "relu");
  config.require("num_channels", std::int64_t{3});
  config.requireImagenetPixels();
  if (net.blocks.empty() || net.blocks.size() != net.channels.size())
    config.refuse("depths", "there must be one for each of hidden_sizes");
  choices.requireFewLayers("depths", std::reduce(net.blocks.begin(), net.blocks.end()));
  config.note("architectures", Names{"ResNetForImageClassification"});
  return net;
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

Variable residual(Variable x, const Network &net, std::int64_t outputs, std::int64_t stride,
                  const std::string &name) {
  if (net.isBasic) {
    x = convolved(x, outputs, 3, name + ".layer.0", {.stride = stride});
    return convolved(x, outputs, 3, name + ".layer.1", {.act = Act::None});
  }
  const std::int64_t inner = outputs / (net.groups > 1 ? 2 : 4);
  const std::int64_t first = net.stridesInBottleneck ? stride : 1;
  x = convolved(x, inner, 1, name + ".layer.0", {.stride = first});
  x = convolved(x, inner, 3, name + ".layer.1", {.stride = stride / first, .groups = net.groups});
  x = convolved(x, outputs, 1, name + ".layer.2", {.act = Act::None});
  return net.groups > 1 ? excited(x, name) : x;
}

std::vector<Variable> blocksOf(const Variable &pixel, const Network &net, const std::string &name) {
  Variable x = convolved(pixel, net.stem, 7, name + ".embedder.embedder", {.stride = 2});
  x = pool2d(x, {.pool_size = 3, .pool_stride = 2, .pool_padding = 1});
  std::vector<Variable> results;
  for (int stage = 0; stage < std::ssize(net.blocks); ++stage) {
    const std::int64_t outputs = net.channels[stage];
    for (int block = 0; block < net.blocks[stage]; ++block) {
      const std::string own =
          numbered(numbered(name + ".encoder.stages", stage) + ".layers", block);
      const std::int64_t stride = block == 0 && (stage > 0 || net.stridesInFirstStage) ? 2 : 1;
      const Variable shortcut =
          x.shape()[1] == outputs && stride == 1
              ? x
              : convolved(x, outputs, 1, own + ".shortcut", {.stride = stride, .act = Act::None});
      x = results.emplace_back(
          elementwise_add(shortcut, residual(x, net, outputs, stride, own), {.act = Act::Relu}));
    }
  }
  return results;
}

Model finish(const Choices &choices, const std::vector<Variable> &blocks, const ImageInputs &inputs,
             double dropout) {
  const Variable logits =
      linear(dropped(averaged(blocks.back()), dropout), inputs.classes, "classifier.1");
  Model model = imageClassifier(logits, inputs, optimizer::Momentum(0.01, 0.9));
  model.checkpoints = blocks;
  return choices.declare(model, {.head = {"classifier."}});
}

}  // namespace

Model resnet(const Options &options) {
  const auto dataSet =
      options.data_set ? options.data_set : Config(options.config).find<std::string>("data_set");
  if (dataSet == "cifar10") {
    Choices choices("resnet for cifar10", options, {"data_set"}, "resnet_cifar10");
    choices.dataSet();
    const int depth = choices.among<int>({{"tiny", 8}, {"mini", 20}, {"base", 32}});
    return choices.declare(resnet_cifar10(depth), {});
  }
  Choices choices("resnet", options, {"data_set", "class_num", "image_size"});
  const Size size = choices.preset(sizes());
  const Network net = resnetOf(choices, size);
  const ImageInputs inputs(choices, size.image);
  return finish(choices, blocksOf(inputs.pixel, net, "resnet"), inputs, 0);
}

Model se_resnext50(const Options &options) {
  Choices choices("se_resnext50", options, {"data_set", "class_num", "image_size", "dropout"});
  const Size size = choices.among(sizes());
  Network net(size);
  net.groups = size.stem / 2;
  const ImageInputs inputs(choices, size.image);
  const double dropout = choices.dropout(0.5);
  return finish(choices, blocksOf(inputs.pixel, net, "se_resnext"), inputs, dropout);
}

const Registration kResnetModel("resnet", resnet);
const Registration kSeResnext50Model("se_resnext50", se_resnext50);

}  // namespace fleet::models
