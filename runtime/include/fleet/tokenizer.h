#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fleet {

struct SpecialTokens {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::optional<std::int64_t> unknown;
  std::optional<std::int64_t> mask;
};

/// Turns text into ids and back. Several threads may use one at once.
class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  /// Returns the ids of `text`, without adding special tokens. Throws unless `text` is UTF-8.
  [[nodiscard]] virtual std::vector<std::int64_t> encode(std::string_view text) const = 0;

  /// Returns the text of the ids before the first -1. Throws if one of them is not in the
  /// vocabulary.
  [[nodiscard]] virtual std::string decode(std::span<const std::int64_t> ids) const = 0;

  /// The size of the vocabulary: ids run from 0 to size() - 1.
  [[nodiscard]] virtual std::int64_t size() const = 0;
  [[nodiscard]] virtual SpecialTokens special() const = 0;

  /// Writes the files that load_tokenizer reads, and creates the folder if need be.
  virtual void save(const std::filesystem::path &folder) const = 0;
};

/// Loads a folder's tokenizer, or the one that a file belongs to. The files' names tell which kind
/// of tokenizer it is:
///
///   tokenizer.json             Hugging Face's file for WordPiece or byte-level BPE
///   vocab.txt                  BERT's WordPiece, as tokenizer_config.json sets it up
///   vocab.json and merges.txt  GPT-2's byte-level BPE
///   words.txt, characters.txt  The tokenizers that the functions below build
[[nodiscard]] std::shared_ptr<const Tokenizer> load_tokenizer(const std::filesystem::path &path);

[[nodiscard]] bool has_tokenizer(const std::filesystem::path &folder);

/// Builds a tokenizer that splits text at whitespace. Id 0 is `<e>`, which both begins and ends, 1
/// is `<unk>` and, `with_mask`, 2 is `<mask>`. The most frequent words of `files` follow, up to
/// `max_size` ids in all. With `skipped_fields`, each line begins with that many labels, as for
/// open_labelled_sentences, and they are not counted as words.
[[nodiscard]] std::shared_ptr<const Tokenizer> build_word_tokenizer(
    const std::vector<std::filesystem::path> &files, std::int64_t max_size, int skipped_fields = 0,
    bool with_mask = false);

/// Builds a tokenizer that splits text into code points, spaces included. Id 0 is the unknown
/// character, and serves as `begin` and `end` too. The most frequent characters of `texts` follow,
/// up to `max_size` ids in all.
[[nodiscard]] std::shared_ptr<const Tokenizer> build_character_tokenizer(
    const std::vector<std::string> &texts, std::int64_t max_size);

}  // namespace fleet
