#include <utility>

#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/data/files/line_reader.h"
#include "runtime/data/text/labelled_lines.h"
#include "runtime/data/text/sentence_reader.h"
#include "runtime/data/text/tokenizers.h"
#include "runtime/data/text/unicode.h"
#include "runtime/data/text/vocabulary.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;

using runtime::takeWord;
using runtime::Vocabulary;

constexpr std::int64_t kEndId = 0;
constexpr std::int64_t kUnknownId = 1;

class WordTokenizer final : public Tokenizer {
 public:
  explicit WordTokenizer(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {}

  [[nodiscard]] std::vector<std::int64_t> encode(std::string_view text) const override {
    std::vector<std::int64_t> ids;
    for (auto word = takeWord(text); !word.empty(); word = takeWord(text))
      ids.push_back(vocabulary_.find(word).value_or(kUnknownId));
    return ids;
  }

  [[nodiscard]] std::string decode(std::span<const std::int64_t> ids) const override {
    std::string text;
    for (const std::int64_t id : runtime::beforePadding(ids)) {
      if (!text.empty()) text += ' ';
      text += vocabulary_[id];
    }
    return text;
  }

  [[nodiscard]] std::int64_t size() const override { return vocabulary_.size(); }
  [[nodiscard]] SpecialTokens special() const override {
    return {kEndId, kEndId, kUnknownId, vocabulary_.find("<mask>")};
  }

  void save(const fs::path &folder) const override {
    requireWritableDirectory(folder);
    vocabulary_.write(folder / runtime::kWordsFile);
  }

 private:
  Vocabulary vocabulary_;
};

runtime::TokenMap countWords(const std::vector<fs::path> &files,
                             const runtime::WordOptions &options) {
  runtime::TokenMap counts;
  std::vector<std::string_view> words;
  const auto count = [&](std::string_view text) {
    words.clear();  // No word counts unless the whole line can be read.
    for (auto word = takeWord(text); !word.empty(); word = takeWord(text)) words.push_back(word);
    for (const std::string_view word : words) {
      const auto known = counts.find(word);
      ++(known != counts.end() ? known->second : counts[std::string(word)]);
    }
    return !words.empty();
  };
  for (const fs::path &file : files) {
    if (options.isLabelled) {
      runtime::LineReader lines(file);
      runtime::forEachRecord(lines, runtime::labelledSentences(options.columns), options.badLines,
                             [&](runtime::Fields fields) { count(fields[1]); });
    } else if (options.isParallel) {
      runtime::forEachSampleLine(file, options.badLines, count);
    } else {
      runtime::forEachSentence(file, options.columns, options.badLines, count);
    }
  }
  return counts;
}

}  // namespace

std::shared_ptr<const Tokenizer> runtime::loadWords(const fs::path &file) {
  Vocabulary vocabulary = Vocabulary::read(file);
  if (vocabulary.find("<e>") != kEndId || vocabulary.find("<unk>") != kUnknownId)
    fail("{} must have <e> on line 1 and <unk> on line 2, and nowhere else", file.string());
  return std::make_shared<WordTokenizer>(std::move(vocabulary));
}

std::shared_ptr<const Tokenizer> runtime::buildWords(const std::vector<fs::path> &files,
                                                     std::int64_t maxSize,
                                                     const WordOptions &options) try {
  Vocabulary vocabulary;
  vocabulary.add("<e>");
  vocabulary.add("<unk>");
  if (options.withMask) vocabulary.add("<mask>");
  if (maxSize < vocabulary.size()) {
    fail("a vocabulary needs at least {} ids, for its special tokens, not {}", vocabulary.size(),
         maxSize);
  }
  if (files.empty()) fail("there are no files to build a vocabulary from");
  const runtime::TokenMap counts = countWords(files, options);
  if (counts.empty()) fail("{} has no words", files[0].string());
  vocabulary.addMostFrequent(counts, maxSize);
  return std::make_shared<WordTokenizer>(std::move(vocabulary));
} catch (...) {
  rethrowNamingMemory("counting the words of " + nameFiles(files));
}

std::shared_ptr<const Tokenizer> build_word_tokenizer(const std::vector<fs::path> &files,
                                                      std::int64_t max_size, int skipped_fields,
                                                      bool with_mask) {
  if (skipped_fields < 0) fail("cannot skip {} fields", skipped_fields);
  const std::string columns = skipped_fields > 1 ? fmt::format("text={}", skipped_fields + 1L) : "";
  return runtime::buildWords(files, max_size, {skipped_fields > 0, columns, with_mask});
}

}  // namespace fleet
