#include <algorithm>
#include <initializer_list>
#include <utility>

#include "fleet/text_sets.h"
#include "runtime/base/fail.h"
#include "runtime/data/batches/check_batch.h"
#include "runtime/data/text/sentence_reader.h"
#include "runtime/data/text/sequences.h"
#include "runtime/data/text/unicode.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;

using runtime::Ids;
using runtime::Sequences;

constexpr std::int64_t kMarks = 3;  // [CLS] a [SEP] b [SEP]
constexpr std::int64_t kMaskedPercent = 15;

enum SlotIndex : std::uint8_t { kIds, kSegments, kPositions, kMaskedIds, kIsRandom };

/// SplitMix64, which unlike the standard's engines is cheap to seed for every sample.
class Random {
 public:
  Random(std::uint64_t seed, std::initializer_list<std::int64_t> keys) : state_(seed) {
    for (const std::int64_t key : keys) state_ = next() ^ key;
  }

  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(next() % limit); }

 private:
  std::uint64_t next() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }

  std::uint64_t state_;
};

struct Pair {
  std::span<const std::int64_t> first;
  std::span<const std::int64_t> second;
  bool isRandom;
  bool isCut;

  [[nodiscard]] std::int64_t tokens() const { return std::ssize(first) + std::ssize(second); }
  [[nodiscard]] std::int64_t masked() const {
    return std::max<std::int64_t>(1, (tokens() * kMaskedPercent + 50) / 100);
  }
};

class MaskedText final : public Dataset {
 public:
  /// `documents` has the index of each document's first sentence, and then the number of sentences.
  MaskedText(Sequences sentences, Ids documents, const Tokenizer &tokenizer,
             MaskedTextOptions options)
      : sentences_(std::move(sentences)),
        documents_(std::move(documents)),
        special_(tokenizer.special()),
        vocabularySize_(tokenizer.size()),
        options_(std::move(options)) {}

  [[nodiscard]] std::int64_t size() const override { return sentences_.size(); }
  [[nodiscard]] std::vector<Slot> slots() const override {
    const Slot any{DType::Int64, {kAnyLength}};
    return {any, any, any, any, {DType::Int64, {1}}};
  }

  [[nodiscard]] std::int64_t length(std::int64_t sample, int slot) const override {
    if (sample < 0 || sample >= size()) fail("no sample {} in a data set of {}", sample, size());
    if (slot == kIsRandom) return 1;
    const Pair pair = pairOf(sample);
    return slot == kIds || slot == kSegments ? pair.tokens() + kMarks : pair.masked();
  }

  void read(std::span<const std::int64_t> samples, std::span<const Tensor> batch) const override {
    read_in_pass(0, samples, batch);
  }

  void read_in_pass(std::int64_t epoch, std::span<const std::int64_t> samples,
                    std::span<const Tensor> batch) const override {
    checkBatch(slots(), size(), samples, batch);
    for (std::size_t row = 0; row < samples.size(); ++row) {
      Random random(options_.seed, {samples[row], options_.redraw ? epoch : 0});
      write(pairOf(samples[row]), random, batch, row);
    }
  }

  [[nodiscard]] Pair pairOf(std::int64_t sample) const {
    const auto [other, isRandom] = partnerOf(sample);
    const auto first = sentences_[sample];
    const auto second = sentences_[other];
    // The longer sentence loses its end first.
    const auto room = static_cast<std::size_t>(options_.max_length - kMarks);
    const std::size_t kept = std::min(first.size(), room - std::min(second.size(), room / 2));
    return {first.first(kept), second.first(std::min(second.size(), room - kept)), isRandom,
            first.size() + second.size() > room};
  }

 private:
  /// The second sentence, and whether it is random. A random one is from another document or, if
  /// there is only one, any but this sentence and the next.
  [[nodiscard]] std::pair<std::int64_t, bool> partnerOf(std::int64_t sample) const {
    Random random(options_.seed, {sample});
    const auto end = std::ranges::upper_bound(documents_, sample);
    const bool hasNext = sample + 1 < *end;
    const bool isOnlyDocument = documents_.size() == 2;
    const std::int64_t firstBarred = isOnlyDocument ? sample : end[-1];
    const std::int64_t barred = (isOnlyDocument ? std::min(sample + 2, *end) : *end) - firstBarred;
    if (hasNext && (barred == size() || random.below(2) == 0)) return {sample + 1, false};
    const std::int64_t other = random.below(size() - barred);
    return {other < firstBarred ? other : other + barred, true};
  }

  void write(const Pair &pair, Random &random, std::span<const Tensor> batch,
             std::size_t row) const {
    Ids ids{special_.begin};
    ids.insert(ids.end(), pair.first.begin(), pair.first.end());
    ids.push_back(special_.end);
    Ids segments(ids.size(), 0);
    ids.insert(ids.end(), pair.second.begin(), pair.second.end());
    ids.push_back(special_.end);
    segments.resize(ids.size(), 1);

    Ids positions;
    Ids originals;
    for (std::int64_t token = 0; token < pair.tokens(); ++token) {
      // Selection sampling picks exactly masked() positions, in order, with every subset equally
      // likely.
      if (random.below(pair.tokens() - token) >= pair.masked() - std::ssize(positions)) continue;
      const std::int64_t position = token + (token < std::ssize(pair.first) ? 1 : 2);
      positions.push_back(position);
      originals.push_back(ids[position]);
      const std::int64_t tenth = random.below(10);
      if (tenth < 8) ids[position] = special_.mask ? *special_.mask : *special_.unknown;
      if (tenth == 8) ids[position] = random.below(vocabularySize_);
    }
    runtime::writeRow(batch[kIds], row, ids);
    runtime::writeRow(batch[kSegments], row, segments);
    runtime::writeRow(batch[kPositions], row, positions);
    runtime::writeRow(batch[kMaskedIds], row, originals);
    batch[kIsRandom].values<std::int64_t>()[row] = pair.isRandom ? 1 : 0;
  }

  Sequences sentences_;
  Ids documents_;
  SpecialTokens special_;
  std::int64_t vocabularySize_;
  MaskedTextOptions options_;
};

}  // namespace

std::unique_ptr<Dataset> open_masked_text(const std::vector<fs::path> &files, const Tokens &tokens,
                                          const MaskedTextOptions &options) try {
  runtime::checkSettings(tokens, options.max_length, kMarks + 2);
  const std::string name = nameFiles(files);
  if (!tokens->special().mask && !tokens->special().unknown)
    fail("masking needs a tokenizer with a mask token or an unknown token, as BERT's has");

  Sequences sentences;
  Ids documents{0};
  const auto endDocument = [&] {
    if (documents.back() < sentences.size()) documents.push_back(sentences.size());
  };
  for (const fs::path &file : files) {
    runtime::forEachSentence(file, options.columns, options.bad_lines.get(),
                             [&](std::string_view line) {
                               if (runtime::isBlank(line)) {
                                 endDocument();
                                 return false;
                               }
                               const Ids ids = tokens->encode(line);
                               if (!ids.empty()) sentences.add(ids);
                               return true;
                             });
    endDocument();
  }
  if (sentences.size() < 2)
    fail("pairs need at least 2 sentences, but there are {} in {}", sentences.size(), name);

  auto dataset =
      std::make_unique<MaskedText>(std::move(sentences), std::move(documents), *tokens, options);
  std::int64_t cut = 0;
  for (std::int64_t i = 0; i < dataset->size(); ++i) cut += dataset->pairOf(i).isCut ? 1 : 0;
  runtime::warnOfCuts(name, cut, dataset->size(), options.max_length);
  return dataset;
} catch (...) {
  rethrowNamingMemory(nameFiles(files));
}

}  // namespace fleet
