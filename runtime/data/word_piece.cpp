// BERT's tokenizer. The rules are those of Hugging Face's `tokenizers`, so that the ids are too.

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "runtime/data/tokenizers.h"
#include "runtime/data/unicode.h"
#include "runtime/data/vocabulary.h"
#include "runtime/fail.h"
#include "runtime/files.h"

namespace fleet::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kConfigFile = "tokenizer_config.json";
constexpr std::string_view kContinuation = "##";
constexpr std::size_t kLongestWord = 100;
constexpr std::array<std::string_view, 5> kSpecial{"[CLS]", "[SEP]", "[UNK]", "[MASK]", "[PAD]"};

struct Rules {
  bool lowerCase = true;
  bool stripAccents = true;
  bool splitChinese = true;
};

Rules readRules(const fs::path &file) {
  if (!fs::exists(file)) return {};
  const auto config = nlohmann::json::parse(readFile(file), nullptr, false);
  if (!config.is_object()) fail("{} is not a JSON object", file.string());
  const auto flag = [&](const char *name, bool otherwise) {
    const auto found = config.find(name);
    if (found == config.end() || found->is_null()) return otherwise;
    if (!found->is_boolean()) fail("{}: {} must be true or false", file.string(), name);
    return found->get<bool>();
  };
  const bool lowerCase = flag("do_lower_case", true);
  return {lowerCase, flag("strip_accents", lowerCase), flag("tokenize_chinese_chars", true)};
}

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

/// Punctuation, and ASCII's symbols too.
bool standsAlone(char32_t code) {
  if (code >= 0x7f) return isPunctuation(code);
  return code > ' ' && !isLetter(code) && !isNumber(code);
}

class WordPiece final : public Tokenizer {
 public:
  WordPiece(const fs::path &file, Rules rules)
      : vocabulary_(Vocabulary::read(file)),
        rules_(rules),
        special_{vocabulary_.require("[CLS]", file), vocabulary_.require("[SEP]", file),
                 vocabulary_.require("[UNK]", file), vocabulary_.find("[MASK]")} {}

  [[nodiscard]] std::vector<std::int64_t> encode(std::string_view text) const override {
    std::vector<std::int64_t> ids;
    std::size_t done = 0;
    for (std::size_t at = text.find('['); at != std::string_view::npos;
         at = text.find('[', at + 1)) {
      for (const std::string_view token : kSpecial) {
        if (!text.substr(at).starts_with(token) || !vocabulary_.find(token)) continue;
        appendText(text.substr(done, at - done), ids);
        ids.push_back(*vocabulary_.find(token));
        done = at + token.size();
      }
    }
    appendText(text.substr(done), ids);
    return ids;
  }

  [[nodiscard]] std::string decode(std::span<const std::int64_t> ids) const override {
    std::string text;
    for (const std::int64_t id : beforePadding(ids)) {
      std::string_view token = vocabulary_[id];
      if (!text.empty() && token.starts_with(kContinuation)) {
        token.remove_prefix(kContinuation.size());
      } else if (!text.empty()) {
        text += ' ';
      }
      text += token;
    }
    return text;
  }

  [[nodiscard]] std::int64_t size() const override { return vocabulary_.size(); }
  [[nodiscard]] SpecialTokens special() const override { return special_; }

  void save(const fs::path &folder) const override {
    requireWritableDirectory(folder);
    writeFile(folder / kConfigFile,
              fmt::format(R"({{"do_lower_case": {}, "strip_accents": {}, )"
                          R"("tokenize_chinese_chars": {}}})"
                          "\n",
                          rules_.lowerCase, rules_.stripAccents, rules_.splitChinese));
    vocabulary_.write(folder / kWordPieceFile);
  }

 private:
  [[nodiscard]] std::u32string normalize(std::string_view text) const {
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

  void appendText(std::string_view text, std::vector<std::int64_t> &ids) const {
    const std::u32string normal = normalize(text);
    const std::u32string_view codes = normal;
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
    ids.push_back(*special_.unknown);
  }

  /// Takes the longest known piece again and again. False if at some point there is none.
  bool appendPieces(std::u32string_view word, std::vector<std::int64_t> &ids) const {
    std::string rest;
    for (const char32_t code : word) appendUtf8(rest, code);
    for (std::size_t prefix = 0; rest.size() > prefix; prefix = kContinuation.size()) {
      std::string_view piece = rest;
      std::optional<std::int64_t> id;
      for (; piece.size() > prefix; piece.remove_suffix(1)) {
        id = vocabulary_.find(piece);
        if (id) break;
      }
      if (!id) return false;
      ids.push_back(*id);
      rest.replace(0, piece.size(), kContinuation);
    }
    return true;
  }

  Vocabulary vocabulary_;
  Rules rules_;
  SpecialTokens special_;
};

}  // namespace

std::shared_ptr<const Tokenizer> loadWordPiece(const fs::path &folder) {
  return std::make_shared<WordPiece>(folder / kWordPieceFile, readRules(folder / kConfigFile));
}

}  // namespace fleet::runtime
