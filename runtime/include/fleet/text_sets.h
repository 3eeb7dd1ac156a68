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

/// As a `max_length`: no sentence is cut.
inline constexpr std::int64_t kUncut = INT64_MAX;

struct SequenceOptions {
  std::int64_t max_length = 128;        ///< Of a window.
  std::shared_ptr<BadLines> bad_lines;  ///< If it is null, no line may be skipped.
  std::string columns;                  ///< In a table whose header does not tell, as in "text=3".
};

struct SentenceOptions {
  std::int64_t max_length = kUncut;  ///< Special tokens included.
  bool wrap = false;                 ///< Puts each sentence between the begin and end tokens.
  std::int64_t classes = 0;          ///< Unless it is 0, a label must lie below it.
  bool unlabelled = false;           ///< There are only sentences, and each gets the label 0.
  std::shared_ptr<BadLines> bad_lines;
  std::string columns;  ///< If the header does not tell, by name or number: "label=stars,text=3".
};

struct ParallelTextOptions {
  std::int64_t max_length = kUncut;
  bool for_test = false;  ///< Every line is a sample, and no target is cut: scores need all of it.
  std::shared_ptr<BadLines> bad_lines;
};

struct MaskedTextOptions {
  std::int64_t max_length = kUncut;
  std::uint64_t seed = 0;
  bool redraw = true;  ///< Other tokens are masked in each pass.
  std::shared_ptr<BadLines> bad_lines;
  std::string columns;
};

/// Loads lines of an integer label and a text, or a table whose header names those columns.
/// Slots: ids [any]; label [1].
[[nodiscard]] std::unique_ptr<Dataset> open_labelled_sentences(
    const std::vector<std::filesystem::path> &files, const Tokens &tokens,
    const SentenceOptions &options = {});

/// For language models: the begin token and then all lines, each followed by the end token, in
/// consecutive windows of `max_length`.
/// Slots: ids [any]; the token after each, [any].
[[nodiscard]] std::unique_ptr<Dataset> open_token_stream(
    const std::vector<std::filesystem::path> &files, const Tokens &tokens,
    const SequenceOptions &options = {});

/// For translation: two files whose lines correspond. With no `target_file`, the targets are empty.
/// Slots: the source and end, [any]; begin and the target, [any]; the target and end, [any].
[[nodiscard]] std::unique_ptr<Dataset> open_parallel_text(const std::filesystem::path &source_file,
                                                          const std::filesystem::path &target_file,
                                                          const Tokens &source,
                                                          const Tokens &target,
                                                          const ParallelTextOptions &options = {});

/// For BERT's pre-training: a sentence a line, and blank lines between documents. Sample i pairs
/// sentence i with the next or a random one, and hides 15% of their tokens.
/// Slots: ids [any]; segments [any]; masked positions [any]; the ids that were there, [any];
/// whether the second sentence is random, [1].
[[nodiscard]] std::unique_ptr<Dataset> open_masked_text(
    const std::vector<std::filesystem::path> &files, const Tokens &tokens,
    const MaskedTextOptions &options = {});

}  // namespace fleet
