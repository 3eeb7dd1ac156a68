#include <algorithm>
#include <ranges>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "fleet/text_data.h"
#include "runtime/base/fail.h"
#include "runtime/base/memory.h"
#include "runtime/data/batches/check_batch.h"
#include "runtime/data/files/line_reader.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;

using WordMap = std::unordered_map<std::string, std::int64_t>;

constexpr std::int64_t kNgramEnd = 0;
constexpr std::int64_t kNgramUnknown = 1;
constexpr std::int64_t kFirstWordId = 2;
constexpr const char *kUnknownWord = "<unk>";

/// The length of the whitespace character that begins `text`, or 0.
std::size_t spaceLength(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  if (text[0] == ' ' || (text[0] >= '\t' && text[0] <= '\r')) return 1;
  return text.starts_with(kNoBreakSpace) ? kNoBreakSpace.size() : 0;
}

/// Removes the first word from `text` and returns it. It is empty if there is none.
std::string takeToken(std::string_view &text) {
  while (!text.empty() && spaceLength(text) > 0) text.remove_prefix(spaceLength(text));
  std::string word;
  for (; !text.empty() && spaceLength(text) == 0; text.remove_prefix(1)) word += text[0];
  return word;
}

/// Calls `onWord` for each word, and `onEnd` after each line that has one.
void readSentences(const fs::path &path, const auto &onWord, const auto &onEnd) {
  runtime::LineReader reader(path);
  bool isEmpty = true;
  while (auto line = reader.next()) {
    std::string word = takeToken(*line);
    if (word.empty()) continue;
    for (; !word.empty(); word = takeToken(*line)) onWord(word);
    onEnd();
    isEmpty = false;
  }
  if (isEmpty) fail("{} has no words", path.string());
}

class Ngrams final : public Dataset {
 public:
  Ngrams(std::vector<std::int64_t> words, int context)
      : words_(std::move(words)), context_(context) {}

  [[nodiscard]] std::int64_t size() const override { return std::ssize(words_); }
  [[nodiscard]] std::vector<Slot> slots() const override {
    return {{DType::Int64, {context_}}, {DType::Int64, {1}}};
  }

  void read(std::span<const std::int64_t> samples, std::span<const Tensor> batch) const override {
    checkBatch(slots(), size(), samples, batch);
    std::int64_t *contexts = batch[0].values<std::int64_t>().data();
    std::int64_t *targets = batch[1].values<std::int64_t>().data();
    for (const std::int64_t sample : samples) {
      std::int64_t first = sample;
      while (first > 0 && sample - first < context_ && words_[first - 1] != kNgramEnd) --first;
      contexts = std::fill_n(contexts, context_ - (sample - first), kNgramEnd);
      contexts = std::copy_n(&words_[first], sample - first, contexts);
      *targets++ = words_[sample];
    }
  }

 private:
  std::vector<std::int64_t> words_;
  std::int64_t context_;
};

}  // namespace

std::vector<std::string> ngram_words(const fs::path &text, std::int64_t vocabulary_size) try {
  if (vocabulary_size < kFirstWordId) {
    fail("vocabulary_size must be at least 2, for the end mark and <unk>, not {}", vocabulary_size);
  }
  WordMap counts;
  readSentences(text, [&](const std::string &word) { ++counts[word]; }, [] {});
  counts.erase(kUnknownWord);
  std::vector<std::pair<std::int64_t, std::string_view>> ranking;
  ranking.reserve(counts.size());
  for (const auto &[word, count] : counts) ranking.emplace_back(-count, word);
  std::ranges::sort(ranking);

  std::vector<std::string> words = {"</s>", kUnknownWord};
  for (const auto &[count, word] : ranking | std::views::take(vocabulary_size - kFirstWordId))
    words.emplace_back(word);
  return words;
} catch (...) {
  rethrowNamingMemory(text.string());
}

std::unique_ptr<Dataset> open_ngrams(const fs::path &text, const fs::path &vocabulary_text,
                                     int context, std::int64_t vocabulary_size) {
  return open_ngrams(text, ngram_words(vocabulary_text, vocabulary_size), context);
}

std::unique_ptr<Dataset> open_ngrams(const fs::path &text, std::span<const std::string> vocabulary,
                                     int context) try {
  if (context <= 0) fail("the context must have at least one word, not {}", context);
  WordMap ids;
  for (std::int64_t id = kFirstWordId; id < std::ssize(vocabulary); ++id)
    ids.emplace(vocabulary[id], id);
  std::vector<std::int64_t> words;
  const auto append = [&](std::int64_t id) {
    reserveMore("the array of words", words, 1);
    words.push_back(id);
  };
  readSentences(
      text,
      [&](const std::string &word) {
        const auto found = ids.find(word);
        append(found != ids.end() ? found->second : kNgramUnknown);
      },
      [&] { append(kNgramEnd); });
  return std::make_unique<Ngrams>(std::move(words), context);
} catch (...) {
  rethrowNamingMemory(text.string());
}

}  // namespace fleet
