// Paddle's reader of lines of text, after Shi et al., 2017.

#include "parts.h"

namespace fleet::models {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)

struct Size {
  /// The filters of each pair of convolutions. Pooling lies between the pairs.
  std::vector<std::int64_t> filters;
  std::int64_t hidden, height, width;
};

}  // namespace

Model crnn_ctc(const Options &options) {
  Choices choices("crnn_ctc", options, {"vocab_size", "image_size"});
  const auto size = choices.among<Size>({{"tiny", {{4, 4}, 8, 8, 32}},
                                         {"mini", {{8, 16, 32}, 128, 32, 512}},
                                         {"base", {{16, 32, 64, 128}, 200, 48, 512}}});
  const std::int64_t characters = choices.vocabulary(95);
  Variable x = data("pixel", {1, size.height, choices.imageSize(size.width)});
  const Variable columns = data("columns", {1}, DType::Int64);
  const Variable label = sequence_data("label");

  std::vector<Variable> checkpoints;
  for (int pair = 0; pair < std::ssize(size.filters); ++pair) {
    if (pair > 0) x = checkpoints.emplace_back(pool2d(x, {.pool_size = 2, .pool_stride = 2}));
    for (const int layer : {2 * pair, 2 * pair + 1})
      x = convolved(x, size.filters[pair], 3, numbered("features", layer));
  }
  const std::int64_t frames = x.shape()[3];
  x = transpose(reshape(x, {0, -1, frames}), {0, 2, 1});
  const double columnsPerFrame = 1 << (size.filters.size() - 1);
  const Variable mask =
      less_than(positions(fill_constant({-1, frames}, 0), 1) * columnsPerFrame, columns);

  const Variable ahead = gru(x, size.hidden, {.mask = mask, .cell = {.name = "forward"}}).output;
  const Variable back =
      gru(x, size.hidden, {.mask = mask, .is_reverse = true, .cell = {.name = "reverse"}}).output;
  const Variable logits = linear(concat({ahead, back}, 2), characters + 1, "classifier");
  const CtcOptions ctc{.blank = characters, .mask = mask};
  const Variable text = ctc_greedy_decoder(logits, ctc);
  const Model model{
      .loss = mean(ctc_loss(logits, label, ctc)),
      .optimizer = optimizer::Adam(0.003, {.grad_clip = clip::GradientClipByGlobalNorm(10)}),
      .reader = "line_images",
      .logits = logits,
      .output = text,
      .measures = {{"cer", "error_rate", {text, label}}},
      .checkpoints = checkpoints,
      .seq_len = frames,
      .vocab_size = characters};
  return choices.declare(model, {.head = {"classifier."}, .embeddings = {"classifier."}});
}

const Registration kCrnnCtcModel("crnn_ctc", crnn_ctc);

}  // namespace fleet::models
