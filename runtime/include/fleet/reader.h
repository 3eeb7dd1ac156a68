#pragma once

// Options for reading data in the formats that the predefined models take.

#include <optional>

#include "fleet/bad_lines.h"
#include "fleet/dataset.h"
#include "fleet/tokenizer.h"

namespace fleet {

struct ReaderOptions {
  /// The name of the format: "idx", "cifar10", "images", "line_images", "voc", "sentences",
  /// "wrapped_sentences", "token_stream", "masked_text" or "parallel_text".
  std::string format;
  std::vector<Slot> slots;  ///< The program's inputs, which give the size of images.
  std::filesystem::path data_path;
  /// If empty, the test data are the test files in `data_path`.
  std::filesystem::path test_data_path;
  /// A tokenizer's folder. If empty, the vocabulary is built from the training data.
  std::filesystem::path vocab_path;
  std::int64_t vocab_size = 0;  ///< The size of the largest vocabulary that the program takes.
  std::int64_t class_num = 0;   ///< Every label must be below this number. 0 turns the check off.
  /// The length to which sentences are cut; if unset, they are not cut. The windows of a token
  /// stream and fake sequences have this length, or 128 if it is unset. For pictures of lines, it
  /// is the number of frames that the model has for a label.
  std::optional<std::int64_t> seq_len;
  /// The suffix of a parallel text's source file, as `target_lang` is of its target file.
  std::string source_lang = "en";
  std::string target_lang = "de";
  std::uint64_t seed = 0;
  int threads = 1;
  /// Says that the test data have no labels: they are a file of sentences, an image or a folder of
  /// images.
  bool unlabelled = false;
  /// A folder where `save_vocabulary` may have saved a model's class names. Saved classes keep
  /// their numbers, and new classes in the training data get other numbers.
  std::filesystem::path classes_path;
  /// Lets damaged lines be skipped. If null, the first one is an error.
  std::shared_ptr<BadLines> bad_lines;
  /// Picks the columns of delimited files whose headers do not name them, as in "label=y,text=3".
  std::string columns;
  /// Says that the run tests as well as trains, so a folder of images that marks no split holds
  /// some images out.
  bool with_test = false;
  /// Says that the run only tests, so all of a folder that marks no split is test data.
  bool test_only = false;
  /// The most tokens that the model can write, or 0 for no limit. Test data that need more are
  /// refused.
  std::int64_t longest_translation = 0;
};

class Reader {
 public:
  [[nodiscard]] static bool knows(std::string_view format);
  /// Whether the format's samples, or their labels, are ids of a vocabulary.
  [[nodiscard]] static bool has_vocabulary(std::string_view format);
  /// Whether the format decodes image files, which takes long enough to be worth reading ahead.
  [[nodiscard]] static bool decodes_images(std::string_view format);
  /// Whether the format's samples are lines of a text or a list, which `bad_lines` can skip.
  [[nodiscard]] static bool has_lines(std::string_view format);
  /// Whether the format's files are delimited, so that `columns` applies to them.
  [[nodiscard]] static bool has_columns(std::string_view format);
  /// Whether the format's label 0 is the background, so that its classes are numbered from 1.
  [[nodiscard]] static bool has_background(std::string_view format);

  explicit Reader(ReaderOptions options) : options_(std::move(options)) {}

  /// Opens the data of a split. Training images are augmented. Throws unless the samples fit the
  /// slots.
  [[nodiscard]] std::shared_ptr<const Dataset> open(Split split);
  /// Opens the test data at `path`, with the vocabulary and the classes of the training data.
  /// `columns` and `vocab_path`, unless empty, replace the options of the same names.
  [[nodiscard]] std::shared_ptr<const Dataset> open_test(
      const std::filesystem::path &path, const std::string &columns = {},
      const std::filesystem::path &vocab_path = {}) const;
  /// If this reader might train on the test data at `path`, returns a reader that holds them out of
  /// training.
  [[nodiscard]] std::optional<Reader> holding_out(const std::filesystem::path &path) const;
  /// Makes random samples of the reader's format, for any slots. Sequences have `seq_len`
  /// positions.
  [[nodiscard]] std::shared_ptr<const Dataset> open_fake(std::int64_t size,
                                                         std::uint64_t seed) const;

  /// The tokenizer of the text that the model predicts. It is null until data that need a tokenizer
  /// have been opened.
  [[nodiscard]] std::shared_ptr<const Tokenizer> tokenizer() const { return tokenizer_; }
  /// Writes the tokenizer to `folder`, for `vocab_path` to find, or writes the class names of
  /// images, for `classes_path`.
  void save_vocabulary(const std::filesystem::path &folder) const;

 private:
  friend class TrainedImages;

  [[nodiscard]] std::unique_ptr<Dataset> open_text(Split split);
  [[nodiscard]] std::unique_ptr<Dataset> open_pairs(Split split);
  [[nodiscard]] std::unique_ptr<Dataset> open_pictures(Split split);
  [[nodiscard]] std::unique_ptr<Dataset> open_lines(Split split, const Shape &pixels);

  ReaderOptions options_;
  std::shared_ptr<const Tokenizer> tokenizer_, source_tokenizer_;
  std::vector<std::string> classes_;
  std::weak_ptr<const Dataset> training_;
};

}  // namespace fleet
