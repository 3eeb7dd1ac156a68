#include <charconv>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/data/files/line_reader.h"
#include "runtime/data/text/tokenizers.h"
#include "runtime/data/text/unicode.h"
#include "runtime/data/text/vocabulary.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;

using runtime::takeCodePoint;
using runtime::Vocabulary;

constexpr std::int64_t kUnknownCharacter = 0;
/// U+FFFD, the replacement character, spells the unknown one.
constexpr const char *kUnknown = "\xef\xbf\xbd";

std::string_view takeCharacter(std::string_view &text) {
  const std::string_view start = text;
  takeCodePoint(text);
  return start.substr(0, start.size() - text.size());
}

/// Parses a line of the vocabulary: one character, or a code such as `U+0020` for a character that
/// editors would lose.
std::string parseCharacter(std::string_view line) {
  std::string_view rest = line;
  std::string character(takeCharacter(rest));
  if (rest.empty()) return character;

  std::uint32_t code = 0;
  const char *end = line.data() + line.size();
  if (line.starts_with("U+") && line.size() > 2 && line.size() <= 8 &&
      std::from_chars(line.data() + 2, end, code, 16).ptr == end && code <= 0x10ffff) {
    character.clear();
    runtime::appendUtf8(character, code);
    return character;
  }
  fail("a line must be one character, or its code as in U+0020");
}

class CharacterTokenizer final : public Tokenizer {
 public:
  explicit CharacterTokenizer(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {}

  [[nodiscard]] std::vector<std::int64_t> encode(std::string_view text) const override {
    std::vector<std::int64_t> ids;
    while (!text.empty())
      ids.push_back(vocabulary_.find(takeCharacter(text)).value_or(kUnknownCharacter));
    return ids;
  }

  [[nodiscard]] std::string decode(std::span<const std::int64_t> ids) const override {
    std::string text;
    for (const std::int64_t id : runtime::beforePadding(ids)) text += vocabulary_[id];
    return text;
  }

  [[nodiscard]] std::int64_t size() const override { return vocabulary_.size(); }
  [[nodiscard]] SpecialTokens special() const override {
    return {kUnknownCharacter, kUnknownCharacter, kUnknownCharacter, {}};
  }

  void save(const fs::path &folder) const override {
    std::string text;
    for (std::int64_t id = kUnknownCharacter + 1; id < size(); ++id) {
      std::string_view character = vocabulary_[id];
      const char32_t code = takeCodePoint(character);
      const bool isInvisible = runtime::isSpace(code) || runtime::isControl(code);
      text += isInvisible ? fmt::format("U+{:04X}", std::uint32_t{code}) : vocabulary_[id];
      text += '\n';
    }
    requireWritableDirectory(folder);
    writeFile(folder / runtime::kCharactersFile, text);
  }

 private:
  Vocabulary vocabulary_;
};

}  // namespace

std::shared_ptr<const Tokenizer> runtime::loadCharacters(const fs::path &file) {
  Vocabulary vocabulary;
  vocabulary.add(kUnknown);
  forEachLine(file, [&](std::string_view line) {
    if (!line.empty()) vocabulary.add(parseCharacter(line));
  });
  if (vocabulary.size() == 1) fail("{} has no characters", file.string());
  return std::make_shared<CharacterTokenizer>(std::move(vocabulary));
}

std::shared_ptr<const Tokenizer> build_character_tokenizer(const std::vector<std::string> &texts,
                                                           std::int64_t max_size) {
  if (max_size < 2) fail("a vocabulary of characters needs at least 2 ids, not {}", max_size);
  runtime::TokenMap counts;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    try {
      for (std::string_view text = texts[i]; !text.empty();)
        ++counts[std::string(takeCharacter(text))];
    } catch (const Error &error) {
      fail("text {} of {}: {}", i + 1, texts.size(), error.what());
    }
  }
  Vocabulary vocabulary;
  vocabulary.add(kUnknown);
  vocabulary.addMostFrequent(counts, max_size);
  if (vocabulary.size() == 1) fail("the texts have no characters to build a vocabulary from");
  return std::make_shared<CharacterTokenizer>(std::move(vocabulary));
}

}  // namespace fleet
