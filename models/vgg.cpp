// VGG-16: as Paddle benchmarks it, and as Simonyan and Zisserman published it in 2015.

#include "fleet/block.h"
#include "parts.h"

namespace fleet::models {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)

struct Size {
  std::vector<int> groups;  ///< The number of convolutions before each pooling.
  std::int64_t filters, hidden, image;
  /// The published network has no batch norm, and dropout only in its classifier.
  bool isOriginal = false;
};

}  // namespace

Model vgg(const Options &options) {
  Choices choices("vgg", options, {"data_set", "class_num", "image_size", "dropout"});
  const std::vector sixteen = {2, 2, 3, 3, 3};
  const auto size = choices.among<Size>({{"tiny", {{2, 1}, 4, 16, 16}},
                                         {"mini", {{2, 2, 2, 2}, 16, 128, 64}},
                                         {"base", {sixteen, 64, 512, 224}},
                                         {"large", {sixteen, 64, 4096, 224, true}}});
  const ImageInputs inputs(choices, size.image);
  // Paddle's dropout scales in testing, so the rates are part of what the weights compute.
  const auto given = options.dropout ? options.dropout : choices.config.find<double>("dropout");
  choices.config.fix("dropout", given ? Config::Value(*given) : nullptr, nullptr);
  const auto thinned = [&](const Variable &x, double rate) {
    return given == 0 ? x : dropout(x, given.value_or(rate));
  };

  Variable x = inputs.pixel;
  std::vector<Variable> checkpoints;
  for (int group = 0; group < std::ssize(size.groups); ++group) {
    for (int left = size.groups[group]; left-- > 0;) {
      x = conv2d(x, size.filters << std::min(group, 3), 3, {.padding = 1});
      x = size.isOriginal ? relu(x) : batch_norm(x, {.act = Act::Relu});
      if (left > 0 && !size.isOriginal) x = thinned(x, group == 0 ? 0.3 : 0.4);
    }
    x = checkpoints.emplace_back(pool2d(x, {.pool_size = 2, .pool_stride = 2}));
  }
  if (size.isOriginal) {
    for (int layer = 0; layer < 2; ++layer)
      x = thinned(fc(x, size.hidden, {.act = Act::Relu}), 0.5);
  } else {
    x = batch_norm(fc(thinned(x, 0.5), size.hidden), {.act = Act::Relu});
    x = fc(thinned(x, 0.5), size.hidden);
  }
  const Block block = default_main_program().global_block();
  const auto backbone = block.all_parameters();
  Model model =
      imageClassifier(fc(x, inputs.classes), inputs,
                      size.isOriginal ? optimizer::Momentum(0.01, 0.9) : optimizer::Adam(0.001));
  model.checkpoints = checkpoints;
  Names head;
  for (const auto &[name, shape] : block.all_parameters()) {
    if (!backbone.contains(name)) head.push_back(name);
  }
  return choices.declare(model, {.head = head});
}

const Registration kVggModel("vgg", vgg);

}  // namespace fleet::models
