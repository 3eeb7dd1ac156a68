#pragma once

// Predefined models. Each adds its layers to the default main program. fleet/tdm.h has one more
// model.

#include <filesystem>
#include <map>
#include <string>

#include "fleet/optimizer.h"

namespace fleet::models {

using fleet::Measure;

struct Model {
  Variable loss;
  std::optional<Variable> accuracy;
  Optimizer optimizer;                 ///< The optimizer that the model is usually trained with.
  std::string reader;                  ///< The format of the model's data, as `Reader` names it.
  std::optional<Variable> prediction;  ///< The probabilities, if the model is judged by their AUC.
  std::optional<Variable> logits;
  std::optional<Variable> output;  ///< What the model predicts: probabilities, ids or detections.
  std::vector<Measure> measures;
  std::vector<Variable> checkpoints;  ///< The results of the model's blocks, which recompute keeps.
  // For a model of sequences:
  std::int64_t seq_len = 0;
  std::int64_t vocab_size = 0;
  std::int64_t batch_tokens = 0;  ///< The tokens in a batch, if the model is batched by tokens.
  std::filesystem::path config;   ///< The `config` of the model's Options.
  /// For a model of sentences, the length that they are cut to: the `seq_len` of the model's
  /// options or config, or else the model's number of positions.
  std::optional<std::int64_t> max_length;
};

/// Two convolutions and a classifier. Inputs: `pixel` [1, 28, 28] and `label` [1], of 10 classes.
[[nodiscard]] Model mnist();

/// He et al.'s residual network for CIFAR-10, of depth 6n + 2. Inputs: `pixel` [3, 32, 32] and
/// `label` [1].
[[nodiscard]] Model resnet_cifar10(int depth = 32);

struct CtrOptions {
  std::int64_t rows = 1'000'001;  ///< The rows of the one table that all slots share.
  std::int64_t width = 10;
  std::vector<std::int64_t> hidden = {400, 400, 400};
  bool is_distributed = false;
  /// Replaces the input `ids` with the inputs `1` to `26`, each of one id.
  bool input_per_slot = false;
};

/// Paddle's CTR-DNN, for Criteo's click logs. Inputs: `dense_feature` [13], which Criteo's reader
/// gives as log1p of the counts; `ids` [26]; and `click` [1].
[[nodiscard]] Model ctr(const CtrOptions &options = {});

struct Word2vecOptions {
  std::int64_t vocabulary = 10'000;
  std::int64_t context = 4;
  std::int64_t width = 32;
  std::int64_t hidden = 256;
};

/// Paddle's word2vec, which learns its vectors by predicting the next word. Inputs: `context`
/// [context] and `next_word` [1].
[[nodiscard]] Model word2vec(const Word2vecOptions &options = {});

struct SkipGramOptions {
  std::int64_t vocabulary = 354'051;
  std::int64_t width = 300;
  std::int64_t negatives = 5;
};

/// Skip-gram with negative sampling. Inputs: `input_word` [1]; `true_label` [1], a word near it;
/// and `neg_label` [negatives], words drawn at random.
[[nodiscard]] Model skip_gram(const SkipGramOptions &options = {});

//===-- Images and sequences ----------------------------------------------------------------===//

/// docs/reference/models.md has each model's sizes and defaults. A model refuses an option that it
/// has no use for.
struct Options {
  /// The model's size: "base" is the published size, "mini" suits two cores and "tiny" suits tests.
  /// Some models have larger sizes. If it is empty, the size comes from `config`, or else is
  /// "base".
  std::string size;
  std::optional<std::string> data_set;  ///< "flowers", "imagenet" or "cifar10"
  std::optional<std::string> task;      ///< "pretrain" or "classify"
  std::optional<std::int64_t> class_num, image_size, vocab_size, seq_len, beam_size;
  std::optional<double> dropout;  ///< Replaces each of the model's dropout rates.
  /// A saved model, or its config.json. It gives the architecture and the other options' defaults,
  /// but no weights: `init_from` loads the weights.
  std::filesystem::path config;
  // For the recommenders, when they are made by name:
  bool is_distributed = false;  ///< The table takes any 64-bit id.
  /// The format of ctr's rows. Every format but "criteo" gives the model an input for each slot.
  std::optional<std::string> text_format;
  std::filesystem::path tree_path;  ///< The folder of tdm's tree.
};

/// ResNet-50 with the stride on the 3 × 3 convolutions, under Hugging Face's names; for CIFAR-10,
/// ResNet-32.
[[nodiscard]] Model resnet(const Options &options = {});
[[nodiscard]] Model vgg(const Options &options = {});
[[nodiscard]] Model se_resnext50(const Options &options = {});
[[nodiscard]] Model stacked_dynamic_lstm(const Options &options = {});
[[nodiscard]] Model gru_lm(const Options &options = {});
[[nodiscard]] Model machine_translation(const Options &options = {});
[[nodiscard]] Model transformer(const Options &options = {});
[[nodiscard]] Model crnn_ctc(const Options &options = {});
[[nodiscard]] Model ssd(const Options &options = {});
/// bert() and gpt2() have Hugging Face's names and layouts.
[[nodiscard]] Model bert(const Options &options = {});
[[nodiscard]] Model gpt2(const Options &options = {});

/// Gives the model's program its reader, its measures and its output, for tests and saved programs.
void describe(const Model &model);

using MakeModel = Model (*)(const Options &);

/// Adds a model to by_name(), and so to `--model`. Each model's file has a Registration at
/// namespace scope.
struct Registration {
  Registration(const char *name, MakeModel make) noexcept;
};

[[nodiscard]] const std::map<std::string, MakeModel> &by_name();

}  // namespace fleet::models
