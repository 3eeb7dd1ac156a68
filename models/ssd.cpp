// Paddle's detector: SSD (Liu et al., 2016) on MobileNet (Howard et al., 2017).

#include "fleet/detection_layers.h"
#include "parts.h"

namespace fleet::models {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)

struct Size {
  std::int64_t stem, image;
  /// The strides of the separable blocks before each of the first two maps. A stride of 2 also
  /// doubles the channels.
  std::vector<std::vector<int>> strides;
  std::vector<std::int64_t> extras;  ///< The channels of each later map, as multiples of `stem`.
  double smallest;  ///< The size of the first map's boxes, as a fraction of the image.
  std::int64_t detections;
};

/// The maps that boxes are predicted from.
Variables mapsOf(const Variable &pixel, const Size &size) {
  Variables maps;
  Variable x = convolved(pixel, size.stem, 3, "stem", {.stride = 2});
  int block = 0;
  for (const std::vector<int> &strides : size.strides) {
    for (const int stride : strides) {
      const std::int64_t channels = x.shape()[1];
      x = convolved(x, channels, 3, numbered("depthwise", block),
                    {.stride = stride, .groups = channels});
      x = convolved(x, channels * (block == 0 ? 2 : stride), 1, numbered("pointwise", block));
      ++block;
    }
    maps.push_back(x);
  }
  for (const std::int64_t stems : size.extras) {
    const std::string name = numbered("extra", std::ssize(maps));
    x = convolved(x, stems * size.stem / 2, 1, name + ".0");
    x = maps.emplace_back(convolved(x, stems * size.stem, 3, name + ".1", {.stride = 2}));
  }
  return maps;
}

/// Predicts `width` numbers for each prior box of `map`: [batch, priors, width].
Variable predict(const Variable &map, std::int64_t boxes, std::int64_t width,
                 const std::string &name) {
  const Variable y =
      conv2d(map, boxes * width, 1,
             {.param_attr = {.name = name + ".weight", .initializer = initializer::Normal(0, 0.01)},
              .bias_attr = ParamAttr{.name = name + ".bias"}});
  return reshape(transpose(y, {0, 2, 3, 1}), {0, -1, width});
}

}  // namespace

Model ssd(const Options &options) {
  constexpr double kGrowth = 0.15;
  Choices choices("ssd", options, {"class_num", "image_size"});
  const auto size = choices.among<Size>(
      {{"tiny", {4, 24, {{1, 2}, {2}}, {}, 0.2, 5}},
       {"mini", {8, 160, {{1, 2, 1, 2, 1, 1}, {2, 1}}, {8}, 0.15, 100}},
       {"base", {32, 300, {{1, 2, 1, 2, 1, 2, 1, 1, 1, 1, 1}, {2, 1}}, {16, 8, 8, 4}, 0.2, 200}}});
  const std::int64_t side = choices.imageSize(size.image);
  const std::int64_t classes = choices.classes(21);
  const Variable pixel = data("pixel", {3, side, side});
  const Variable boxes = sequence_data("boxes", {.shape = {4}, .dtype = DType::Float32});
  const Variable labels = sequence_data("labels", {.like = boxes});
  const Variable difficult = sequence_data("difficult", {.like = boxes});

  const Variables maps = mapsOf(pixel, size);
  Variables priors;
  Variables offsets;
  Variables scores;
  for (int number = 0; number < std::ssize(maps); ++number) {
    const auto sizeAt = [&](int map) {
      return static_cast<double>(side) * std::min(size.smallest + kGrowth * map, 1.0);
    };
    PriorBoxOptions shapes{{sizeAt(number)}, {sizeAt(number + 1)}, {2, 3}, /*flip=*/true};
    if (number == 0) shapes = {shapes.min_sizes, {}, {2}, /*flip=*/true};
    const Variable own = prior_box(maps[number], pixel, shapes);
    priors.push_back(reshape(own, {-1, 4}));
    offsets.push_back(predict(maps[number], own.shape()[2], 4, numbered("location", number)));
    scores.push_back(
        predict(maps[number], own.shape()[2], classes, numbered("confidence", number)));
  }
  const Variable anchors = concat(priors);
  const Variable location = concat(offsets, 1);
  const Variable logits = concat(scores, 1);
  const SsdLoss loss = ssd_loss(location, logits, boxes, labels, anchors);
  default_main_program().set_loss_count(loss.matched);
  const Variable found =
      multiclass_nms(box_coder(anchors, location, BoxCode::Decode),
                     transpose(softmax(logits), {0, 2, 1}), {.keep_top_k = size.detections});
  const Model model{
      .loss = loss.loss,
      .optimizer = optimizer::RMSProp(0.001, {.regularization = regularizer::L2Decay(5e-5)}),
      .reader = "voc",
      .logits = logits,
      .output = found,
      .measures = {{"map", "map", {found, boxes, labels, difficult}}},
      .checkpoints = maps};
  return choices.declare(model, {.head = {"confidence."}});
}

const Registration kSsdModel("ssd", ssd);

}  // namespace fleet::models
