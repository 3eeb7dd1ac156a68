#pragma once

// The models of Hugging Face's tokenizers: what splits the text between added tokens.

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/data/text/vocabulary.h"

namespace fleet::runtime {

class Subwords {
 public:
  explicit Subwords(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {}
  virtual ~Subwords() = default;

  [[nodiscard]] const Vocabulary &vocabulary() const { return vocabulary_; }

  [[nodiscard]] virtual std::string normalize(std::string_view text) const {
    return std::string(text);
  }
  /// Appends the ids of `text`, which it normalizes unless it `isNormal`.
  virtual void encode(std::string_view text, bool isNormal,
                      std::vector<std::int64_t> &ids) const = 0;
  /// Appends a token to decoded text. An added token is not in the vocabulary's spelling.
  virtual void decode(std::string_view token, bool isAdded, std::string &text) const = 0;

 private:
  Vocabulary vocabulary_;
};

struct WordPieceRules {
  bool lowerCase = true;
  bool stripAccents = true;
  bool splitChinese = true;
  std::int64_t unknown = 0;
};

[[nodiscard]] std::unique_ptr<Subwords> makeWordPiece(Vocabulary vocabulary, WordPieceRules rules);

/// Takes the two tokens of a merge.
using MergeSink = std::function<void(const std::string &, const std::string &)>;

/// Makes GPT-2's byte-level BPE. `merges` gives its sink each merge, in order. `file` names the
/// vocabulary in errors.
[[nodiscard]] std::unique_ptr<Subwords> makeBytePairs(
    Vocabulary vocabulary, const std::filesystem::path &file,
    const std::function<void(const MergeSink &)> &merges, bool addsPrefixSpace);

}  // namespace fleet::runtime
