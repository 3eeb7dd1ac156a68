// GPT-2's tokenizer: text is cut into words, and each word's bytes are merged pair by pair.

#include <array>
#include <functional>
#include <queue>
#include <utility>

#include "runtime/data/text/subwords.h"
#include "runtime/data/text/unicode.h"

namespace fleet::runtime {
namespace {

namespace fs = std::filesystem;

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

class BytePairs final : public Subwords {
 public:
  BytePairs(Vocabulary tokens, const fs::path &file,
            const std::function<void(const MergeSink &)> &merges, bool addsPrefixSpace)
      : Subwords(std::move(tokens)), addsPrefixSpace_(addsPrefixSpace) {
    const auto idOf = [&](std::string_view token) { return vocabulary().require(token, file); };
    for (std::size_t byte = 0; byte < kSpellings.size(); ++byte) {
      std::string token;
      appendUtf8(token, kSpellings[byte]);
      byteIds_[byte] = idOf(token);
      bytes_[kSpellings[byte]] = static_cast<char>(byte);
    }
    merges([&](const std::string &left, const std::string &right) {
      const Merge merge{idOf(left), idOf(right), idOf(left + right)};
      ranks_[merge.left * size() + merge.right] = merges_.size();
      merges_.push_back(merge);
    });
  }

  void encode(std::string_view text, bool /*isNormal*/,
              std::vector<std::int64_t> &ids) const override {
    std::string spaced;
    if (addsPrefixSpace_ && !text.starts_with(' ')) text = spaced.append(" ").append(text);
    while (!text.empty()) {
      const std::size_t length = wordLength(text);
      appendWord(text.substr(0, length), ids);
      text.remove_prefix(length);
    }
  }

  void decode(std::string_view token, bool isAdded, std::string &text) const override {
    while (!token.empty()) {
      const char32_t code = takeCodePoint(token);
      if (const auto byte = bytes_.find(code); !isAdded && byte != bytes_.end()) {
        text += byte->second;
      } else {
        appendUtf8(text, code);
      }
    }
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

  [[nodiscard]] std::int64_t size() const { return vocabulary().size(); }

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

  bool addsPrefixSpace_;
  std::array<std::int64_t, 256> byteIds_{};
  std::unordered_map<char32_t, char> bytes_;  ///< The inverse of kSpellings.
  std::vector<Merge> merges_;
  /// The rank of each merge, keyed by left * size() + right.
  std::unordered_map<std::int64_t, std::size_t> ranks_;
};

}  // namespace

std::unique_ptr<Subwords> makeBytePairs(Vocabulary vocabulary, const fs::path &file,
                                        const std::function<void(const MergeSink &)> &merges,
                                        bool addsPrefixSpace) {
  return std::make_unique<BytePairs>(std::move(vocabulary), file, merges, addsPrefixSpace);
}

}  // namespace fleet::runtime
