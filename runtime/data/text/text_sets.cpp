#include "fleet/text_sets.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/data/batches/check_batch.h"
#include "runtime/data/files/line_reader.h"
#include "runtime/data/text/labelled_lines.h"
#include "runtime/data/text/sentence_reader.h"
#include "runtime/data/text/sequences.h"
#include "runtime/data/text/unicode.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;

using runtime::Ids;
using runtime::Sequences;
using Row = std::span<const std::int64_t>;

/// Samples whose slots are parts of stored sequences.
class SequenceSet : public Dataset {
 public:
  explicit SequenceSet(const std::vector<std::int64_t> &lengths) {
    for (const std::int64_t length : lengths) slots_.push_back({DType::Int64, {length}});
  }

  [[nodiscard]] std::vector<Slot> slots() const final { return slots_; }

  [[nodiscard]] std::int64_t length(std::int64_t sample, int slot) const final {
    if (sample < 0 || sample >= size()) fail("no sample {} in a data set of {}", sample, size());
    return std::ssize(row(sample, slot));
  }

  void read(std::span<const std::int64_t> samples, std::span<const Tensor> batch) const final {
    checkBatch(slots_, size(), samples, batch);
    for (int slot = 0; slot < std::ssize(batch); ++slot) {
      for (std::size_t i = 0; i < samples.size(); ++i)
        runtime::writeRow(batch[slot], i, row(samples[i], slot));
    }
  }

 private:
  [[nodiscard]] virtual Row row(std::int64_t sample, int slot) const = 0;

  std::vector<Slot> slots_;
};

/// A sequence as a model's input, without its last token, or as its target, without the first.
Row shifted(Row ids, bool isTarget) { return ids.subspan(isTarget ? 1 : 0, ids.size() - 1); }

class LabelledSentences final : public SequenceSet {
 public:
  LabelledSentences(Sequences sentences, Ids labels)
      : SequenceSet({kAnyLength, 1}),
        sentences_(std::move(sentences)),
        labels_(std::move(labels)) {}

  [[nodiscard]] std::int64_t size() const override { return sentences_.size(); }

 private:
  [[nodiscard]] Row row(std::int64_t sample, int slot) const override {
    return slot == 0 ? sentences_[sample] : Row(&labels_[sample], 1);
  }

  Sequences sentences_;
  Ids labels_;
};

class TokenStream final : public SequenceSet {
 public:
  /// Each window begins with the last token of the one before.
  explicit TokenStream(Sequences windows)
      : SequenceSet({kAnyLength, kAnyLength}), windows_(std::move(windows)) {}

  [[nodiscard]] std::int64_t size() const override { return windows_.size(); }

 private:
  [[nodiscard]] Row row(std::int64_t sample, int slot) const override {
    return shifted(windows_[sample], slot == 1);
  }

  Sequences windows_;
};

class ParallelText final : public SequenceSet {
 public:
  ParallelText(Sequences sources, Sequences targets)
      : SequenceSet({kAnyLength, kAnyLength, kAnyLength}),
        sources_(std::move(sources)),
        targets_(std::move(targets)) {}

  [[nodiscard]] std::int64_t size() const override { return sources_.size(); }

 private:
  [[nodiscard]] Row row(std::int64_t sample, int slot) const override {
    return slot == 0 ? sources_[sample] : shifted(targets_[sample], slot == 2);
  }

  Sequences sources_;
  Sequences targets_;  ///< Each target has both the begin and the end token.
};

/// The first `most` of `ids`, between the tokens `begin` and `end` where those are given.
Ids enclose(std::optional<std::int64_t> begin, Row ids, std::int64_t most,
            std::optional<std::int64_t> end) {
  Ids result;
  if (begin) result.push_back(*begin);
  result.insert(result.end(), ids.begin(), ids.begin() + std::min(most, std::ssize(ids)));
  if (end) result.push_back(*end);
  return result;
}

/// Encodes the lines of a file so that line i becomes sequence i. A blank line or a bad line
/// becomes an empty sequence, but blank lines at the end of the file are left out.
class LineEncoder {
 public:
  explicit LineEncoder(const Tokenizer &tokenizer) : tokenizer_(tokenizer) {}

  /// Returns whether the line is a sample rather than blank.
  bool add(std::string_view line) {
    if (runtime::isBlank(line)) {
      ++pendingBlanks_;
      return false;
    }
    append(tokenizer_.encode(line));
    return true;
  }

  /// Returns the bad line's index.
  std::int64_t addBadLine() {
    append({});
    return lines_.size() - 1;
  }

  /// Keeps the blank lines so far even if no other line follows them.
  void keepBlanks() {
    for (; pendingBlanks_ > 0; --pendingBlanks_) lines_.add({});
  }

  [[nodiscard]] Sequences finish() && { return std::move(lines_); }

 private:
  void append(Row ids) {
    keepBlanks();
    lines_.add(ids);
  }

  const Tokenizer &tokenizer_;
  Sequences lines_;
  std::int64_t pendingBlanks_ = 0;
};

/// Encodes one side of a parallel text, and adds the indices of its bad lines to `skipped`.
Sequences encodeSide(const fs::path &file, const Tokenizer &tokenizer, BadLines *badLines,
                     std::set<std::int64_t> &skipped) {
  LineEncoder encoder(tokenizer);
  runtime::forEachSampleLine(
      file, badLines, [&](std::string_view line) { return encoder.add(line); },
      [&] { skipped.insert(encoder.addBadLine()); });
  return std::move(encoder).finish();
}

/// A bad line stays, as an empty sentence, so that each line has its prediction.
Sequences encodeUnlabelled(const fs::path &file, const Tokenizer &tokenizer,
                           const SentenceOptions &options) {
  LineEncoder encoder(tokenizer);
  const bool isTable = runtime::forEachSentence(
      file, options.columns, options.bad_lines.get(),
      [&](std::string_view text) { return encoder.add(text); }, [&] { encoder.addBadLine(); });
  // A table's empty texts are sentences, even in its last records.
  if (isTable) encoder.keepBlanks();
  return std::move(encoder).finish();
}

}  // namespace

std::unique_ptr<Dataset> open_labelled_sentences(const std::vector<fs::path> &files,
                                                 const Tokens &tokens,
                                                 const SentenceOptions &options) try {
  const std::int64_t marks = options.wrap ? 2 : 0;
  runtime::checkSettings(tokens, options.max_length, marks + 1);
  const std::string name = nameFiles(files);
  const std::int64_t most = options.max_length - marks;
  const SpecialTokens special = tokens->special();
  BadLines *badLines = options.bad_lines.get();
  Sequences sentences;
  Ids labels;
  std::int64_t cut = 0;
  const auto add = [&](std::int64_t label, Row ids) {
    if (options.classes > 0) checkLabel(label, options.classes);
    labels.push_back(label);
    if (std::ssize(ids) > most) ++cut;
    sentences.add(options.wrap ? enclose(special.begin, ids, most, special.end)
                               : enclose({}, ids, most, {}));
  };
  for (const fs::path &file : files) {
    if (options.unlabelled) {
      const Sequences lines = encodeUnlabelled(file, *tokens, options);
      for (std::int64_t line = 0; line < lines.size(); ++line) add(0, lines[line]);
      continue;
    }
    runtime::LineReader lines(file);
    runtime::forEachRecord(
        lines, runtime::labelledSentences(options.columns), badLines, [&](runtime::Fields fields) {
          const std::optional<std::int64_t> label = runtime::parseInteger(fields[0]);
          if (!label)
            fail("the label is {}, which is not an integer; number the classes from 0",
                 runtime::quote(fields[0]));
          add(*label, tokens->encode(fields[1]));
        });
  }
  if (labels.empty()) fail("there are no sentences in {}", name);
  runtime::warnOfCuts(name, cut, sentences.size(), options.max_length);
  return std::make_unique<LabelledSentences>(std::move(sentences), std::move(labels));
} catch (...) {
  rethrowNamingMemory(nameFiles(files));
}

std::unique_ptr<Dataset> open_token_stream(const std::vector<fs::path> &files, const Tokens &tokens,
                                           const SequenceOptions &options) try {
  runtime::checkSettings(tokens, options.max_length, 1);
  const std::string name = nameFiles(files);
  const SpecialTokens special = tokens->special();
  Sequences windows;
  Ids window{special.begin};
  const auto append = [&](std::int64_t id) {
    window.push_back(id);
    if (std::ssize(window) <= options.max_length) return;
    windows.add(window);
    window.assign(1, id);
  };
  for (const fs::path &file : files) {
    runtime::forEachSentence(file, options.columns, options.bad_lines.get(),
                             [&](std::string_view line) {
                               if (runtime::isBlank(line)) return false;
                               for (const std::int64_t id : tokens->encode(line)) append(id);
                               append(special.end);
                               return true;
                             });
  }
  if (window.size() > 1) windows.add(window);
  if (windows.size() == 0) fail("there is no text in {}", name);
  return std::make_unique<TokenStream>(std::move(windows));
} catch (...) {
  rethrowNamingMemory(nameFiles(files));
}

std::unique_ptr<Dataset> open_parallel_text(const fs::path &source_file,
                                            const fs::path &target_file, const Tokens &source,
                                            const Tokens &target,
                                            const ParallelTextOptions &options) try {
  runtime::checkSettings(source, options.max_length, 2);
  runtime::checkSettings(target, options.max_length, 2);
  BadLines *badLines = options.bad_lines.get();
  std::set<std::int64_t> skipped;
  const Sequences from = encodeSide(source_file, *source, badLines, skipped);
  Sequences to =
      target_file.empty() ? Sequences() : encodeSide(target_file, *target, badLines, skipped);
  while (target_file.empty() && to.size() < from.size()) to.add({});
  if (from.size() != to.size()) {
    fail("{} has {} lines, but {} has {}; each line must translate the same line of the other",
         source_file.string(), from.size(), target_file.string(), to.size());
  }
  const std::int64_t most = options.max_length - 1;
  const std::int64_t sourceEnd = source->special().end;
  const SpecialTokens special = target->special();
  Sequences sources;
  Sequences targets;
  std::int64_t cut = 0;
  for (std::int64_t i = 0; i < from.size(); ++i) {
    if (skipped.contains(i) && !target_file.empty()) continue;
    if (from[i].empty() && to[i].empty() && !options.for_test) continue;
    const std::int64_t kept = options.for_test ? std::ssize(to[i]) : most;
    if (std::ssize(from[i]) > most || std::ssize(to[i]) > kept) ++cut;
    sources.add(enclose({}, from[i], most, sourceEnd));
    targets.add(enclose(special.begin, to[i], kept, special.end));
  }
  const std::string name =
      source_file.string() + (target_file.empty() ? "" : " and " + target_file.string());
  if (sources.size() == 0) fail("there are no sentences in {}", name);
  runtime::warnOfCuts(name, cut, sources.size(), options.max_length);
  return std::make_unique<ParallelText>(std::move(sources), std::move(targets));
} catch (...) {
  rethrowNamingMemory(source_file.string());
}

}  // namespace fleet
