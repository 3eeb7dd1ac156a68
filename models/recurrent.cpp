// A classifier of sentences and a language model, each with one recurrent layer.

#include "fleet/text_sets.h"
#include "parts.h"

namespace fleet::models {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)

struct Size {
  std::int64_t width, vocabulary, length;
};

}  // namespace

Model stacked_dynamic_lstm(const Options &options) {
  Choices choices("stacked_dynamic_lstm", options, {"class_num", "vocab_size", "seq_len"});
  const auto size = choices.among<Size>(
      {{"tiny", {16, 50, 12}}, {"mini", {128, 5147, 80}}, {"base", {512, 5147, 80}}});
  const std::int64_t vocabulary = choices.vocabulary(size.vocabulary);
  const Variable words = sequence_data("words");
  const Variable label = data("label", {1}, DType::Int64);

  const Variable x = tanh(
      linear(embedded(words, {vocabulary, size.width}, "embedding"), size.width, "projection"));
  const Variable last =
      lstm(x, size.width, {.mask = greater_equal(words, 0), .cell = {.name = "lstm"}}).last;
  Model model = classifier(linear(last, choices.classes(2), "classifier"), label,
                           optimizer::Adam(0.001), "sentences");
  model.checkpoints = {x};
  const std::optional<std::int64_t> cut = choices.cut();
  model.seq_len = cut.value_or(size.length);
  model.max_length = cut.value_or(kUncut);
  model.vocab_size = vocabulary;
  return choices.declare(model, {.head = {"classifier."}, .embeddings = {"embedding."}});
}

Model gru_lm(const Options &options) {
  Choices choices("gru_lm", options, {"vocab_size", "seq_len"});
  const auto size = choices.among<Size>(
      {{"tiny", {16, 50, 12}}, {"mini", {128, 10'000, 35}}, {"base", {200, 10'000, 35}}});
  const std::int64_t vocabulary = choices.vocabulary(size.vocabulary);
  const Variable words = sequence_data("words");
  const Variable next = sequence_data("next_words", {.like = words});

  const Variable x =
      embedded(words, {vocabulary, size.width}, "embedding", initializer::Uniform(-0.1, 0.1));
  const Variable states = gru(x, size.width, {.cell = {.name = "gru"}}).output;
  Model model =
      languageModel(linear(states, vocabulary, "classifier"), next,
                    optimizer::Adam(0.003, {.grad_clip = clip::GradientClipByGlobalNorm(5)}));
  model.checkpoints = {states};
  model.seq_len = choices.length(size.length);
  return choices.declare(model, {.embeddings = {"embedding."}});
}

const Registration kStackedDynamicLstmModel("stacked_dynamic_lstm", stacked_dynamic_lstm);
const Registration kGruLmModel("gru_lm", gru_lm);

}  // namespace fleet::models
