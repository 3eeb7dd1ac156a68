// Paddle's benchmark of translation: LSTMs with attention, after Bahdanau et al., 2015.

#include "translation.h"

namespace fleet::models {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)

struct Size {
  std::int64_t width, vocabulary, length;
};

/// What the decoder attends to.
struct Memory {
  Variable states, scores, mask;
};

Variable projected(const Variable &x, std::int64_t size, const std::string &name) {
  return fc(x, size,
            {.num_flatten_dims = -1,
             .param_attr = {.name = name + ".weight"},
             .bias_attr = std::nullopt,
             .transpose_weight = true});
}

/// Takes one step of the decoder. `states` and the result are the hidden state and the cell, before
/// and after `word`.
Variables decode(const Variable &word, const Variables &states, const Memory &memory) {
  const Variable wish = projected(projected(states[0], word.shape()[1], "attention.state"), 1,
                                  "attention.state_score");
  const Variable weights = softmax(where(memory.mask, tanh(memory.scores + wish), -1e30));
  const Variable context =
      reduce_sum(elementwise_mul(memory.states, weights, {.axis = 0}), {.dim = {1}});
  const LstmState next =
      lstm_unit(concat({context, word}, 1), {states[0], states[1]}, {.name = "decoder"});
  return {next.hidden, next.cell};
}

}  // namespace

Model machine_translation(const Options &options) {
  Choices choices("machine_translation", options, {"vocab_size", "seq_len", "beam_size"});
  const auto size = choices.among<Size>(
      {{"tiny", {8, 50, 10}}, {"mini", {128, 4000, 40}}, {"base", {512, 30'000, 80}}});
  const Shape table = {choices.vocabulary(size.vocabulary), size.width};
  const SentencePairs pairs;

  const Variable words = embedded(pairs.source, table, "source_embedding");
  const RnnResult ahead =
      lstm(words, size.width, {.mask = pairs.sourceMask, .cell = {.name = "encoder.forward"}});
  const RnnResult back =
      lstm(words, size.width,
           {.mask = pairs.sourceMask, .is_reverse = true, .cell = {.name = "encoder.reverse"}});
  const Variable encoded = concat({ahead.output, back.output}, 2);
  const Variable scores =
      projected(projected(encoded, size.width, "attention.source"), 1, "attention.source_score");
  const Memory memory{encoded, reshape(scores, {0, 0}), pairs.sourceMask};
  const Variables initial = {tanh(projected(back.last, size.width, "boot")),
                             fill_constant({-1, size.width}, 0)};

  const Variable decoded = scan({embedded(pairs.previous, table, "target_embedding")}, initial,
                                [&](const Variables &inputs, const Variables &states) {
                                  const Variables next = decode(inputs[0], states, memory);
                                  return ScanResult{{next[0]}, next};
                                })
                               .outputs[0];
  Model model = tokenPredictor(linear(decoded, table[0], "classifier"), pairs.next,
                               TokenMean(pairs.next), optimizer::Adam(0.001), "parallel_text");
  model.checkpoints = {encoded, decoded};
  const std::optional<std::int64_t> cut = choices.cut();
  model.max_length = cut.value_or(kUncut);
  model.batch_tokens = 2048;

  const std::int64_t beam = choices.beam(3);
  const Memory copies{repeat_samples(memory.states, beam), repeat_samples(memory.scores, beam),
                      repeat_samples(memory.mask, beam)};
  const auto step = [&](const Variable &ids, const Variable & /*position*/,
                        const Variables &states) {
    const Variables next = decode(embedded(ids, table, "target_embedding"), states, copies);
    return ScanResult{{linear(next[0], table[0], "classifier")}, next};
  };
  translateWith(
      model, beam_search(initial, step, {beam, cut.value_or(size.length), kBoundary, kBoundary, 1}),
      pairs);
  return choices.declare(model, {.embeddings = {"source_embedding.", "target_embedding."}});
}

const Registration kMachineTranslationModel("machine_translation", machine_translation);

}  // namespace fleet::models
