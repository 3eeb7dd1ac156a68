#pragma once

// Data sets of token sequences. All slots are int64, and files may be gzipped. Sentences are cut
// only to a `max_length` that is given. docs/reference/text.md has the rules.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <vector>

#include "fleet/bad_lines.h"
#include "fleet/dataset.h"
#include "fleet/tokenizer.h"

namespace fleet {

using Tokens = std::shared_ptr<const Tokenizer>;

/// Use this as a `max_length` to cut no sentence.
inline constexpr std::int64_t kUncut = INT64_MAX;

struct SequenceOptions {
  std::int64_t max_length = 128;  ///< The number of tokens in a window.
  /// Lets damaged lines be skipped. If null, the first one is an error.
  std::shared_ptr<BadLines> bad_lines;
  /// Picks the text's column in a table whose header does not name it, as in "text=3".
  std::string columns;
};

struct SentenceOptions {
  std::int64_t max_length = kUncut;  ///< The most tokens in a sentence, special tokens included.
  bool wrap = false;                 ///< Puts each sentence between the begin and end tokens.
  std::int64_t classes = 0;  ///< Every label must be below this number. 0 turns the check off.
  bool unlabelled = false;   ///< Reads sentences without labels, and gives each the label 0.
  std::shared_ptr<BadLines> bad_lines;
  /// Picks columns by name or number if the header does not name them, as in "label=stars,text=3".
  std::string columns;
};

struct ParallelTextOptions {
  std::int64_t max_length = kUncut;
  /// Keeps every line as a sample and cuts no target, because scores need the whole references.
  bool for_test = false;
  std::shared_ptr<BadLines> bad_lines;
};

struct MaskedTextOptions {
  std::int64_t max_length = kUncut;
  std::uint64_t seed = 0;
  bool redraw = true;  ///< Masks different tokens in each epoch.
  std::shared_ptr<BadLines> bad_lines;
  std::string columns;
};

/// Loads lines of an integer label and a text, or a table whose header names those columns.
/// Slots: ids [any]; label [1].
[[nodiscard]] std::unique_ptr<Dataset> open_labelled_sentences(
    const std::vector<std::filesystem::path> &files, const Tokens &tokens,
    const SentenceOptions &options = {});

/// Loads text for a language model: the begin token and then all lines, each followed by the end
/// token, in consecutive windows of `max_length`.
/// Slots: ids [any]; the token after each id, [any].
[[nodiscard]] std::unique_ptr<Dataset> open_token_stream(
    const std::vector<std::filesystem::path> &files, const Tokens &tokens,
    const SequenceOptions &options = {});

/// Loads two files whose lines translate each other. With no `target_file`, the targets are empty.
/// Slots: the source and the end token, [any]; the begin token and the target, [any]; the target
/// and the end token, [any].
[[nodiscard]] std::unique_ptr<Dataset> open_parallel_text(const std::filesystem::path &source_file,
                                                          const std::filesystem::path &target_file,
                                                          const Tokens &source,
                                                          const Tokens &target,
                                                          const ParallelTextOptions &options = {});

/// Loads text for BERT's pre-training, with one sentence a line and blank lines between documents.
/// Sample i pairs sentence i with the next or a random one, and hides 15% of their tokens.
/// Slots: ids [any]; segments [any]; masked positions [any]; the ids that were there, [any];
/// whether the second sentence is random, [1].
[[nodiscard]] std::unique_ptr<Dataset> open_masked_text(
    const std::vector<std::filesystem::path> &files, const Tokens &tokens,
    const MaskedTextOptions &options = {});

}  // namespace fleet
