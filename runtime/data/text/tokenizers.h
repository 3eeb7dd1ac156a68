#pragma once

// The kinds of tokenizer: the file that tells each, and the function that loads it.

#include <filesystem>
#include <memory>
#include <string_view>

#include "fleet/bad_lines.h"
#include "fleet/tokenizer.h"

namespace fleet::runtime {

inline constexpr std::string_view kTokenizerFile = "tokenizer.json";
inline constexpr std::string_view kWordPieceFile = "vocab.txt";
inline constexpr std::string_view kBytePairsFile = "vocab.json";
inline constexpr std::string_view kMergesFile = "merges.txt";
inline constexpr std::string_view kWordsFile = "words.txt";
inline constexpr std::string_view kCharactersFile = "characters.txt";

[[nodiscard]] std::shared_ptr<const Tokenizer> loadPretrained(const std::filesystem::path &file);
[[nodiscard]] std::shared_ptr<const Tokenizer> loadWords(const std::filesystem::path &file);
[[nodiscard]] std::shared_ptr<const Tokenizer> loadCharacters(const std::filesystem::path &file);

struct WordOptions {
  bool isLabelled = false;  ///< The files are labelled sentences.
  std::string columns;
  bool withMask = false;
  BadLines *badLines = nullptr;
  bool isParallel = false;  ///< The files are one side of a translation, and so no tables.
};

/// Builds a tokenizer as build_word_tokenizer() does, but can skip the lines that it cannot read.
[[nodiscard]] std::shared_ptr<const Tokenizer> buildWords(
    const std::vector<std::filesystem::path> &files, std::int64_t maxSize,
    const WordOptions &options);

}  // namespace fleet::runtime
