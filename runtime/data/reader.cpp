#include "fleet/reader.h"

#include <absl/strings/match.h>

#include <set>

#include "fleet/image_sets.h"
#include "fleet/text_sets.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/data/batches/splits.h"
#include "runtime/data/class_names.h"
#include "runtime/data/files/text_fields.h"
#include "runtime/data/images/image_list.h"
#include "runtime/data/text/tokenizers.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;
using runtime::chooseFiles;
using runtime::pathOf;

// A vocabulary for translation has a folder for each side.
constexpr std::string_view kSource = "source";
constexpr std::string_view kTarget = "target";

/// Numbers the classes `found` in the training data for a model that has room for `most` classes.
/// Classes that the model has `known` keep their numbers.
std::vector<std::string> keepingNumbers(std::vector<std::string> known,
                                        const std::vector<std::string> &found, std::size_t most) {
  const auto isFound = [&](const std::string &name) { return std::ranges::count(found, name) > 0; };
  if (known.size() > most || std::ranges::none_of(known, isFound)) return found;
  for (const std::string &name : found) {
    if (std::ranges::count(known, name) > 0) continue;
    const auto unused =
        known.size() < most ? known.end() : std::ranges::find_if_not(known, isFound);
    (unused == known.end() ? known.emplace_back() : *unused) = name;
  }
  return known;
}

/// Whether a class has a number for its name, as ImageNet's n01440764.
bool isNumber(std::string_view name) {
  if (name.starts_with('n')) name.remove_prefix(1);
  return std::ranges::all_of(name, runtime::isDigit);
}

std::vector<std::string> classesOf(const ReaderOptions &options) {
  std::vector<std::string> known = runtime::readClasses(options.classes_path);
  const bool isVoc = options.format == "voc";
  // A config names classes for people to read, so the folders may spell them otherwise.
  const bool isFromConfig = known.empty() && !isVoc;
  if (isFromConfig) known = runtime::classesInConfig(options.classes_path);
  if (!known.empty() && options.test_only && !isFromConfig) return known;
  std::vector<std::string> found = (isVoc ? voc_classes : image_classes)(options.data_path);
  for (std::string &name : known) {
    const auto same = std::ranges::find_if(
        found, [&](const std::string &other) { return absl::EqualsIgnoreCase(name, other); });
    if (isFromConfig && same != found.end()) name = *same;
  }
  const bool isNumbered = found.size() == known.size() && std::ranges::all_of(found, isNumber) &&
                          std::ranges::none_of(known, isNumber);
  if (!known.empty() && options.test_only && !isNumbered) return known;
  const std::size_t most = options.class_num > 0
                               ? static_cast<std::size_t>(options.class_num) -
                                     (Reader::has_background(options.format) ? 1 : 0)
                               : SIZE_MAX;
  if (!isVoc && found.size() > most) {
    fail("{} has {} classes, but the model takes {}; see --class_num", options.data_path.string(),
         found.size(), most);
  }
  return keepingNumbers(std::move(known), found, most);
}

Tokens load(const fs::path &path, std::int64_t most) {
  Tokens tokens = load_tokenizer(path);
  if (tokens->size() > most)
    fail("the vocabulary in {} has {} ids, but the model takes {}; see --vocab_size", path.string(),
         tokens->size(), most);
  return tokens;
}

/// The one file of a split whose name has the language between dots, or after the last.
fs::path sideOf(const ReaderOptions &options, Split split, const std::string &language) {
  const fs::path path = pathOf(options, split);
  std::vector<fs::path> files;
  if (fs::is_directory(path)) {
    const auto isOfLanguage = [&](const fs::path &file) {
      return (file.filename().string() + ".").find("." + language + ".") != std::string::npos;
    };
    if (std::ranges::any_of(runtime::dataFilesIn(path).files, isOfLanguage))
      files = chooseFiles(options, split, isOfLanguage).announced();
  } else {
    files = {path.string() + "." + language, path.string() + "." + language + ".gz"};
    std::erase_if(files, [](const fs::path &file) { return !fs::exists(file); });
  }
  if (files.size() == 1) return files[0];
  fail(
      "parallel text needs one {} file ending in .{} at {}, but there are {}; give a folder or the "
      "files' common stem, and see --source_lang",
      split == Split::Test ? "test" : "training", language, path.string(), files.size());
}

/// Throws if a slot of the pairs, which is read from `file`, is longer than a translation can be.
void requireRoom(const Dataset &pairs, int slot, const fs::path &file, std::int64_t room) {
  std::int64_t longest = 0;
  for (std::int64_t pair = 0; pair < pairs.size(); ++pair)
    longest = std::max(longest, pairs.length(pair, slot));
  if (longest <= room) return;
  fail(
      "{0} has a sentence of {1} tokens, but translations stop at {2}; give --seq_len {1} or more, "
      "or a smaller one to cut sentences",
      file.string(), longest, room);
}

}  // namespace

bool Reader::knows(std::string_view format) {
  return format == "idx" || format == "cifar10" || decodes_images(format) || has_vocabulary(format);
}

bool Reader::has_vocabulary(std::string_view format) {
  return std::set<std::string_view>{"sentences",   "wrapped_sentences", "token_stream",
                                    "masked_text", "parallel_text",     "line_images"}
      .contains(format);
}

bool Reader::decodes_images(std::string_view format) {
  return format == "images" || format == "line_images" || format == "voc";
}

bool Reader::has_lines(std::string_view format) {
  return has_vocabulary(format) || decodes_images(format);
}

bool Reader::has_columns(std::string_view format) {
  return has_lines(format) && format != "parallel_text";
}

bool Reader::has_background(std::string_view format) { return format == "voc"; }

std::shared_ptr<const Dataset> Reader::open(Split split) {
  const std::string &format = options_.format;
  if (!knows(format)) fail("there is no reader of '{}'", format);
  if (!options_.columns.empty() && !has_columns(format))
    fail("the files of the reader '{}' have no columns to pick", format);
  std::shared_ptr<const Dataset> data;
  if (format == "idx") {
    data = open_idx(pathOf(options_, split), split);
  } else if (format == "cifar10") {
    data = runtime::openCifar10(options_, split);
  } else if (decodes_images(format)) {
    data = open_pictures(split);
    if (split == Split::Train) training_ = data;
    // A list that is named as the test data is tested on, whatever it lists.
    if (const auto training = training_.lock();
        training && split == Split::Test && fs::is_directory(pathOf(options_, split)))
      runtime::requireDisjoint(*training, *data);
  } else {
    data = format == "parallel_text" ? open_pairs(split) : open_text(split);
  }
  runtime::requireSlots(*data, options_, split);
  return data;
}

std::unique_ptr<Dataset> Reader::open_text(Split split) {
  const std::string &format = options_.format;
  const bool isLabelled = format.ends_with("sentences");
  const bool isMasked = format == "masked_text";
  if (!tokenizer_) {
    tokenizer_ = options_.vocab_path.empty()
                     ? runtime::buildWords(
                           chooseFiles(options_, Split::Train).files, options_.vocab_size,
                           {isLabelled, options_.columns, isMasked, options_.bad_lines.get()})
                     : load(options_.vocab_path, options_.vocab_size);
  }
  const std::vector<fs::path> files = chooseFiles(options_, split).announced();
  if (isLabelled)
    return open_labelled_sentences(
        files, tokenizer_,
        {options_.seq_len.value_or(kUncut), format == "wrapped_sentences", options_.class_num,
         options_.unlabelled, options_.bad_lines, options_.columns});
  if (!isMasked)
    return open_token_stream(files, tokenizer_,
                             {options_.seq_len.value_or(SequenceOptions().max_length),
                              options_.bad_lines, options_.columns});
  const bool trains = split == Split::Train;
  return open_masked_text(files, tokenizer_,
                          {options_.seq_len.value_or(kUncut), trains ? options_.seed : 0, trains,
                           options_.bad_lines, options_.columns});
}

std::unique_ptr<Dataset> Reader::open_pairs(Split split) {
  const auto wordsOf = [&](std::string_view side, const std::string &language) {
    if (options_.vocab_path.empty())
      return runtime::buildWords({sideOf(options_, Split::Train, language)}, options_.vocab_size,
                                 {.badLines = options_.bad_lines.get(), .isParallel = true});
    return load(options_.vocab_path / side / "words.txt", options_.vocab_size);
  };
  if (options_.source_lang == options_.target_lang)
    fail("the source and the target are both .{}", options_.source_lang);
  if (!tokenizer_) {
    source_tokenizer_ = wordsOf(kSource, options_.source_lang);
    tokenizer_ = wordsOf(kTarget, options_.target_lang);
  }
  const ParallelTextOptions limits{options_.seq_len.value_or(kUncut), split == Split::Test,
                                   options_.bad_lines};
  const bool isBare = options_.unlabelled;
  const fs::path source =
      isBare ? pathOf(options_, split) : sideOf(options_, split, options_.source_lang);
  const fs::path target = isBare ? fs::path() : sideOf(options_, split, options_.target_lang);
  std::unique_ptr<Dataset> pairs =
      open_parallel_text(source, target, source_tokenizer_, tokenizer_, limits);
  // Without a reference, a translation is taken to be as long as its source.
  if (split == Split::Test && options_.longest_translation > 0)
    requireRoom(*pairs, isBare ? 0 : 2, isBare ? source : target, options_.longest_translation);
  return pairs;
}

std::unique_ptr<Dataset> Reader::open_pictures(Split split) {
  const Shape pixels = options_.slots.empty() ? Shape() : options_.slots[0].shape;
  if (pixels.size() != 3)
    fail("the first input must be images of [channels, height, width], not {}", to_string(pixels));
  if (options_.format == "line_images") return open_lines(split, pixels);
  if (classes_.empty() && !options_.unlabelled) classes_ = classesOf(options_);
  const ImageOptions images{.size = pixels[1],
                            .augment = split == Split::Train,
                            .seed = options_.seed,
                            .threads = options_.threads,
                            .whole = runtime::testsApart(options_),
                            .class_num = options_.class_num,
                            .classes = classes_,
                            .unlabelled = options_.unlabelled,
                            .bad_lines = options_.bad_lines,
                            .hold_out = options_.with_test,
                            .columns = options_.columns};
  return (options_.format == "voc" ? open_voc : open_images)(pathOf(options_, split), split,
                                                             images);
}

std::unique_ptr<Dataset> Reader::open_lines(Split split, const Shape &pixels) {
  const LineListOptions lists{runtime::testsApart(options_), options_.with_test, options_.columns,
                              options_.bad_lines};
  if (!tokenizer_ && !options_.vocab_path.empty())
    tokenizer_ = load(options_.vocab_path, options_.vocab_size);
  if (!tokenizer_) {
    std::vector<std::string> texts;
    for (LineImage &line : list_line_images(pathOf(options_, Split::Train), Split::Train, lists))
      texts.push_back(std::move(line.text));
    Tokens all = build_character_tokenizer(texts, std::numeric_limits<std::int32_t>::max());
    if (all->size() > options_.vocab_size) {
      fail("the labels in {} need {} ids, but the model takes {}; raise --vocab_size",
           options_.data_path.string(), all->size(), options_.vocab_size);
    }
    tokenizer_ = std::move(all);
  }
  const fs::path path = pathOf(options_, split);
  std::vector<LineImage> lines;
  if (options_.unlabelled) {
    for (const std::string &file : list_images(path)) lines.push_back({file});
  } else {
    lines = list_line_images(path, split, lists);
  }
  const auto encode = [&](std::string_view text) { return tokenizer_->encode(text); };
  return open_line_images(
      std::move(lines), encode,
      {pixels[1], pixels[2], options_.threads, options_.seq_len.value_or(0), options_.bad_lines});
}

std::shared_ptr<const Dataset> Reader::open_test(const fs::path &path, const std::string &columns,
                                                 const fs::path &vocab_path) const {
  Reader reader = *this;
  reader.options_.test_data_path = path;
  if (!columns.empty()) reader.options_.columns = columns;
  if (!vocab_path.empty()) {
    reader.options_.vocab_path = vocab_path;
    reader.tokenizer_.reset();
  }
  return reader.open(Split::Test);
}

std::optional<Reader> Reader::holding_out(const fs::path &path) const {
  ReaderOptions testing = options_;
  testing.test_data_path = path;
  testing.with_test = true;
  const std::string &format = options_.format;
  if (!fs::is_directory(options_.data_path) || format == "idx" || format == "cifar10" ||
      format == "parallel_text")
    return std::nullopt;
  if (decodes_images(format)) {
    if (options_.with_test || runtime::testsApart(testing) ||
        (format == "images" && runtime::marksSplits(path)))
      return std::nullopt;
  } else {
    std::error_code ignored;
    const auto isTested = [&](const fs::path &file) { return fs::equivalent(file, path, ignored); };
    if (std::ranges::none_of(chooseFiles(options_, Split::Train).files, isTested))
      return std::nullopt;
  }
  return Reader(std::move(testing));
}

void Reader::save_vocabulary(const fs::path &folder) const {
  if (!classes_.empty()) runtime::writeClasses(folder, classes_);
  if (source_tokenizer_) source_tokenizer_->save(folder / kSource);
  if (tokenizer_) tokenizer_->save(source_tokenizer_ ? folder / kTarget : folder);
}

}  // namespace fleet
