// GPT-2's tokenizer: text is cut into words, and each word's bytes are merged pair by pair.

#include <array>
#include <functional>
#include <nlohmann/json.hpp>
#include <queue>
#include <utility>

#include "runtime/data/line_reader.h"
#include "runtime/data/tokenizers.h"
#include "runtime/data/unicode.h"
#include "runtime/data/vocabulary.h"
#include "runtime/fail.h"
#include "runtime/files.h"

namespace fleet::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEndOfText = "<|endoftext|>";

/// The files spell each byte as a visible character: itself, or the next one from U+0100.
constexpr auto kSpellings = [] {
  std::array<char32_t, 256> spellings{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < spellings.size(); ++byte) {
    const bool isVisible = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    spellings[byte] = isVisible ? byte : spare++;
  }
  return spellings;
}();

enum class Kind : std::uint8_t { Letter, Number, Space, Other };

Kind takeKind(std::string_view &text) {
  const char32_t code = takeCodePoint(text);
  if (isLetter(code)) return Kind::Letter;
  if (isNumber(code)) return Kind::Number;
  return isSpace(code) ? Kind::Space : Kind::Other;
}

/// The length of the match of GPT-2's pattern at the start of `text`:
///   's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
std::size_t wordLength(std::string_view text) {
  for (const std::string_view ending : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
    if (text.starts_with(ending)) return ending.size();
  }
  std::string_view rest = text;
  Kind kind = takeKind(rest);
  if (text[0] == ' ' && !rest.empty()) {
    std::string_view second = rest;
    kind = takeKind(second);
  }
  std::size_t lastStart = 0;
  while (!rest.empty()) {
    const std::size_t start = text.size() - rest.size();
    if (takeKind(rest) != kind) return kind == Kind::Space && lastStart > 0 ? lastStart : start;
    lastStart = start;
  }
  return text.size();
}

Vocabulary readVocabulary(const fs::path &file) {
  const auto ids = nlohmann::json::parse(readFile(file), nullptr, false);
  if (!ids.is_object()) fail("{} is not a JSON object of tokens and their ids", file.string());
  std::vector<std::optional<std::string>> tokens(ids.size());
  for (const auto &[token, id] : ids.items()) {
    if (!id.is_number_unsigned() || id >= tokens.size() || tokens[id.get<std::size_t>()]) {
      fail("{}: token '{}' has id {}, but each from 0 to {} must be used once", file.string(),
           token, id.dump(), tokens.size() - 1);
    }
    tokens[id.get<std::size_t>()] = token;
  }
  Vocabulary vocabulary;
  for (std::optional<std::string> &token : tokens) vocabulary.add(std::move(*token));
  return vocabulary;
}

class BytePairs final : public Tokenizer {
 public:
  BytePairs(const fs::path &vocabulary, const fs::path &merges)
      : vocabulary_(readVocabulary(vocabulary)), end_(vocabulary_.require(kEndOfText, vocabulary)) {
    for (std::size_t byte = 0; byte < kSpellings.size(); ++byte) {
      std::string token;
      appendUtf8(token, kSpellings[byte]);
      byteIds_[byte] = vocabulary_.require(token, vocabulary);
      bytes_[kSpellings[byte]] = static_cast<char>(byte);
    }
    forEachLine(merges, [&](std::string_view line) {
      if (isBlank(line) || line.starts_with("#version")) return;
      const std::string left(takeWord(line));
      const std::string right(takeWord(line));
      if (right.empty() || !isBlank(line)) fail("a merge must be two tokens");
      const Merge merge{vocabulary_.require(left, vocabulary),
                        vocabulary_.require(right, vocabulary),
                        vocabulary_.require(left + right, vocabulary)};
      ranks_[merge.left * vocabulary_.size() + merge.right] = merges_.size();
      merges_.push_back(merge);
    });
  }

  [[nodiscard]] std::vector<std::int64_t> encode(std::string_view text) const override {
    std::vector<std::int64_t> ids;
    for (;;) {
      const std::size_t end = text.find(kEndOfText);
      for (std::string_view part = text.substr(0, end); !part.empty();) {
        const std::size_t length = wordLength(part);
        appendWord(part.substr(0, length), ids);
        part.remove_prefix(length);
      }
      if (end == std::string_view::npos) return ids;
      ids.push_back(end_);
      text.remove_prefix(end + kEndOfText.size());
    }
  }

  [[nodiscard]] std::string decode(std::span<const std::int64_t> ids) const override {
    std::string text;
    for (const std::int64_t id : beforePadding(ids)) {
      for (std::string_view token = vocabulary_[id]; !token.empty();) {
        const char32_t code = takeCodePoint(token);
        if (const auto byte = bytes_.find(code); byte != bytes_.end()) {
          text += byte->second;
        } else {
          appendUtf8(text, code);
        }
      }
    }
    return text;
  }

  [[nodiscard]] std::int64_t size() const override { return vocabulary_.size(); }
  [[nodiscard]] SpecialTokens special() const override { return {end_, end_, {}, {}}; }

  void save(const fs::path &folder) const override {
    requireWritableDirectory(folder);
    std::string merges = "#version: 0.2\n";
    for (const Merge &merge : merges_)
      merges += fmt::format("{} {}\n", vocabulary_[merge.left], vocabulary_[merge.right]);
    writeFile(folder / kMergesFile, merges);
    nlohmann::json ids;
    for (std::int64_t id = 0; id < size(); ++id) ids[vocabulary_[id]] = id;
    writeFile(folder / kBytePairsFile, ids.dump());
  }

 private:
  struct Merge {
    std::int64_t left;
    std::int64_t right;
    std::int64_t result;
  };

  /// A token in a linked list, at the position of its first byte.
  struct Piece {
    std::int64_t id;
    std::int64_t previous;
    std::int64_t next;
  };

  /// Applies the earliest merge at its first place, until none applies. A queue keeps long words,
  /// such as a line of Chinese, from taking quadratic time.
  void appendWord(std::string_view word, std::vector<std::int64_t> &ids) const {
    constexpr std::int64_t kMerged = -1;
    const std::int64_t end = std::ssize(word);
    std::vector<Piece> pieces(end);
    for (std::int64_t i = 0; i < end; ++i)
      pieces[i] = {byteIds_[static_cast<unsigned char>(word[i])], i - 1, i + 1};

    using Candidate = std::pair<std::size_t, std::int64_t>;  // A rank and a position.
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
    const auto consider = [&](std::int64_t at) {
      if (at < 0 || pieces[at].next == end) return;
      const auto rank = ranks_.find(pieces[at].id * size() + pieces[pieces[at].next].id);
      if (rank != ranks_.end()) queue.emplace(rank->second, at);
    };
    for (std::int64_t i = 0; i < end; ++i) consider(i);
    while (!queue.empty()) {
      const auto [rank, at] = queue.top();
      queue.pop();
      const Merge &merge = merges_[rank];
      Piece &left = pieces[at];
      if (left.id != merge.left || left.next == end || pieces[left.next].id != merge.right)
        continue;
      pieces[left.next].id = kMerged;
      left = {merge.result, left.previous, pieces[left.next].next};
      if (left.next != end) pieces[left.next].previous = at;
      consider(left.previous);
      consider(at);
    }
    for (std::int64_t at = 0; at != end; at = pieces[at].next) ids.push_back(pieces[at].id);
  }

  Vocabulary vocabulary_;
  std::int64_t end_;
  std::array<std::int64_t, 256> byteIds_{};
  std::unordered_map<char32_t, char> bytes_;  ///< The inverse of kSpellings.
  std::vector<Merge> merges_;
  std::unordered_map<std::int64_t, std::size_t> ranks_;  ///< By left * size() + right.
};

}  // namespace

std::shared_ptr<const Tokenizer> loadBytePairs(const fs::path &folder) {
  return std::make_shared<BytePairs>(folder / kBytePairsFile, folder / kMergesFile);
}

}  // namespace fleet::runtime
