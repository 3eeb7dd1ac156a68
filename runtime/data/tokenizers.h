#pragma once

// The kinds of tokenizer: the file that tells each, and the function that loads it from its folder.

#include <filesystem>
#include <memory>
#include <string_view>

#include "fleet/bad_lines.h"
#include "fleet/tokenizer.h"

namespace fleet::runtime {

inline constexpr std::string_view kWordPieceFile = "vocab.txt";
inline constexpr std::string_view kBytePairsFile = "vocab.json";
inline constexpr std::string_view kMergesFile = "merges.txt";
inline constexpr std::string_view kWordsFile = "words.txt";
inline constexpr std::string_view kCharactersFile = "characters.txt";

[[nodiscard]] std::shared_ptr<const Tokenizer> loadWordPiece(const std::filesystem::path &folder);
[[nodiscard]] std::shared_ptr<const Tokenizer> loadBytePairs(const std::filesystem::path &folder);
[[nodiscard]] std::shared_ptr<const Tokenizer> loadWords(const std::filesystem::path &folder);
[[nodiscard]] std::shared_ptr<const Tokenizer> loadCharacters(const std::filesystem::path &folder);

/// build_word_tokenizer, which may skip the lines that it cannot read.
[[nodiscard]] std::shared_ptr<const Tokenizer> buildWords(
    const std::vector<std::filesystem::path> &files, std::int64_t maxSize, int skippedFields,
    bool withMask, BadLines *badLines);

}  // namespace fleet::runtime
