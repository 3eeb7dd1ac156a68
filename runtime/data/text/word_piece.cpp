// BERT's tokenizer. The rules are those of Hugging Face's `tokenizers`, so that the ids are too.

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/data/text/subwords.h"
#include "runtime/data/text/unicode.h"

namespace fleet::runtime {
namespace {

constexpr std::string_view kContinuation = "##";
constexpr std::size_t kLongestWord = 100;

bool isChinese(char32_t code) {
  // `tokenizers` starts the sixth range at 2B920, though the block starts at 2B820.
  static constexpr std::array<std::pair<char32_t, char32_t>, 7> kRanges{{{0x3400, 0x4dbf},
                                                                         {0x4e00, 0x9fff},
                                                                         {0xf900, 0xfaff},
                                                                         {0x20000, 0x2a6df},
                                                                         {0x2a700, 0x2b81f},
                                                                         {0x2b920, 0x2ceaf},
                                                                         {0x2f800, 0x2fa1f}}};
  return std::ranges::any_of(
      kRanges, [&](const auto &range) { return code >= range.first && code <= range.second; });
}

/// Whether a character is a word by itself, as punctuation and ASCII's symbols are.
bool standsAlone(char32_t code) {
  if (code >= 0x7f) return isPunctuation(code);
  return code > ' ' && !isLetter(code) && !isNumber(code);
}

class WordPiece final : public Subwords {
 public:
  WordPiece(Vocabulary vocabulary, WordPieceRules rules)
      : Subwords(std::move(vocabulary)), rules_(rules) {}

  [[nodiscard]] std::string normalize(std::string_view text) const override {
    std::string normal;
    for (const char32_t code : normalCodes(text)) appendUtf8(normal, code);
    return normal;
  }

  void encode(std::string_view text, bool isNormal, std::vector<std::int64_t> &ids) const override {
    std::u32string codes;
    if (!isNormal) codes = normalCodes(text);
    while (isNormal && !text.empty()) codes += takeCodePoint(text);
    appendText(codes, ids);
  }

  void decode(std::string_view token, bool /*isAdded*/, std::string &text) const override {
    if (!text.empty() && token.starts_with(kContinuation)) {
      token.remove_prefix(kContinuation.size());
    } else if (!text.empty()) {
      text += ' ';
    }
    text += token;
  }

 private:
  [[nodiscard]] std::u32string normalCodes(std::string_view text) const {
    std::u32string result;
    while (!text.empty()) {
      const char32_t code = takeCodePoint(text);
      if (code == 0xfffd || (isControl(code) && code != '\t' && code != '\n' && code != '\r'))
        continue;
      if (rules_.splitChinese && isChinese(code)) {
        result += {U' ', code, U' '};
      } else {
        result += isSpace(code) ? U' ' : code;
      }
    }
    if (rules_.stripAccents) result = stripAccents(result);
    return rules_.lowerCase ? toLower(result) : result;
  }

  void appendText(std::u32string_view codes, std::vector<std::int64_t> &ids) const {
    std::size_t start = 0;
    for (std::size_t i = 0; i < codes.size(); ++i) {
      if (codes[i] != ' ' && !standsAlone(codes[i])) continue;
      appendWord(codes.substr(start, i - start), ids);
      if (codes[i] != ' ') appendWord(codes.substr(i, 1), ids);
      start = i + 1;
    }
    appendWord(codes.substr(start), ids);
  }

  void appendWord(std::u32string_view word, std::vector<std::int64_t> &ids) const {
    const std::size_t before = ids.size();
    if (word.size() <= kLongestWord && appendPieces(word, ids)) return;
    ids.resize(before);
    ids.push_back(rules_.unknown);
  }

  /// Appends the longest known piece again and again. Returns false if at some point no piece
  /// matches.
  bool appendPieces(std::u32string_view word, std::vector<std::int64_t> &ids) const {
    std::string rest;
    for (const char32_t code : word) appendUtf8(rest, code);
    for (std::size_t prefix = 0; rest.size() > prefix; prefix = kContinuation.size()) {
      std::string_view piece = rest;
      std::optional<std::int64_t> id;
      for (; piece.size() > prefix; piece.remove_suffix(1)) {
        id = vocabulary().find(piece);
        if (id) break;
      }
      if (!id) return false;
      ids.push_back(*id);
      rest.replace(0, piece.size(), kContinuation);
    }
    return true;
  }

  WordPieceRules rules_;
};

}  // namespace

std::unique_ptr<Subwords> makeWordPiece(Vocabulary vocabulary, WordPieceRules rules) {
  return std::make_unique<WordPiece>(std::move(vocabulary), rules);
}

}  // namespace fleet::runtime
