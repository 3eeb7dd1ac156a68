#include "runtime/train/data.h"

#include <fmt/ranges.h>

#include <sstream>

#include "fleet/model_folder.h"
#include "fleet/text_sets.h"
#include "fleet/tree.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/core/executable.h"
#include "runtime/data/batches/check_batch.h"
#include "runtime/data/batches/splits.h"
#include "runtime/data/files/text_fields.h"
#include "runtime/data/tabular/rows.h"

namespace fleet::training {
namespace {

namespace fs = std::filesystem;
using runtime::chooseFiles;
using runtime::pathOf;

constexpr std::int64_t kFakeBatches = 80;
constexpr std::int64_t kFakeTestBatches = 10;
/// The word of each id, one to a line.
constexpr const char *kNgramWordsFile = "ngram_words.txt";

std::vector<Slot> slotsOf(const plan::Function &function) {
  std::vector<Slot> slots;
  for (const plan::Port &feed : function.feeds()) {
    const Shape shape = runtime::declaredShape(feed);
    if (shape.empty() || shape.front() != -1) {
      fail("input '{}' has no batch dimension, so no reader can feed it", feed.name());
    }
    slots.push_back({runtime::toDType(feed.operand().dtype()), {shape.begin() + 1, shape.end()}});
  }
  if (slots.empty()) fail("the program has no input to feed");
  return slots;
}

/// The number of ids that the program accepts for an input. It is 0 if the input takes any id.
std::int64_t limitOf(const plan::Function &function, const plan::Port &feed) {
  for (const plan::Step &step : function.steps()) {
    if (step.check_indices().what() == feed.name()) return step.check_indices().limit();
  }
  return 0;
}

/// Chooses the run's vocabulary. A model that is loaded knows only the ids that it was trained
/// with.
fs::path vocabularyOf(const plan::Run &run, const fs::path &saved) {
  if (!saved.empty() && Reader::has_vocabulary(run.reader())) return saved;
  if (!run.vocab_path().empty() || run.init_from().empty() || run.use_fake_data() ||
      !Reader::has_vocabulary(run.reader()))
    return run.vocab_path();
  fs::path folder = find_vocabulary(run.init_from());
  if (!folder.empty()) return folder;
  fail("{} has no vocabulary beside its weights; give --vocab_path",
       folder_of_model(run.init_from()).string());
}

ReaderOptions optionsOf(const plan::Run &run, const plan::Function &function, int threads,
                        bool unlabelled, const fs::path &saved) {
  ReaderOptions options{.format = run.reader(),
                        .slots = slotsOf(function),
                        .data_path = run.data_path(),
                        .test_data_path = run.test_data_path(),
                        .vocab_path = vocabularyOf(run, saved),
                        .vocab_size = run.vocab_size(),
                        .seed = run.seed(),
                        .threads = threads,
                        .unlabelled = unlabelled,
                        .bad_lines = std::make_shared<BadLines>(run.max_bad_lines()),
                        .columns = run.columns(),
                        .with_test = run.with_test(),
                        .test_only = run.infer_only()};
  // With nothing to train on, one file is the one to test on.
  if (run.infer_only() && run.test_data_path().empty() && !fs::is_directory(options.data_path))
    options.test_data_path = options.data_path;
  options.classes_path = saved.empty() ? folder_of_model(run.init_from()) : saved;
  for (const plan::Port &feed : function.feeds()) {
    if (feed.name() == "label" || feed.name() == "labels")
      options.class_num = limitOf(function, feed);
  }
  if (run.seq_len() > 0) options.seq_len = run.seq_len();
  if (run.max_length() > 0 && !run.use_fake_data()) options.seq_len = run.max_length();
  if (run.max_length() == kUncut) options.longest_translation = run.seq_len();
  if (!run.source_lang().empty()) options.source_lang = run.source_lang();
  if (!run.target_lang().empty()) options.target_lang = run.target_lang();
  for (const plan::Port &feed : function.feeds()) {
    if (options.vocab_size == 0 && feed.ragged()) options.vocab_size = limitOf(function, feed);
  }
  return options;
}

std::shared_ptr<const Dataset> openRows(const ReaderOptions &files, Split split,
                                        TextOptions options, const plan::Function &function) {
  for (const Slot &slot : files.slots) {
    const plan::Port &feed = function.feeds(static_cast<int>(options.slots.size()));
    if (hasAnyLength(slot))
      fail("files of rows cannot feed '{}', whose length varies; use ragged_data", feed.name());
    options.slots.push_back({feed.name(), slot.dtype, slot.shape, feed.ragged()});
  }
  options.bad_lines = files.bad_lines;
  options.columns = files.columns;
  if (function.feeds_size() > 1) options.hash_size = limitOf(function, function.feeds(1));
  auto rows = std::make_shared<runtime::Rows>(
      runtime::Rows::load(chooseFiles(files, split).announced(), options, files.threads));
  if (rows->size() == 0) fail("{} has no rows of data", pathOf(files, split).string());
  // A rare slot that the training data have may be absent from the test data.
  if (split == Split::Train || files.test_only)
    rows->requireEverySlot(pathOf(files, split).string());
  return rows;
}

}  // namespace

void setTree(const plan::Run &run, Scope scope) {
  const std::string &folder = run.tree_path();
  const bool hasTree =
      scope.find_var(kTreeTravel) != nullptr || scope.find_var(kTreeInfo) != nullptr;
  if (hasTree && folder.empty()) fail("the program has a tree, so it needs --tree_path");
  if (!hasTree && !folder.empty()) fail("--tree_path has no effect on a program without a tree");
  if (hasTree) load_tree(folder).set_in(scope);
}

Data::Data(const plan::Run &run, const plan::Function &function, int trainers, int threads,
           bool unlabelled, const fs::path &saved)
    : run_(run),
      function_(function),
      trainers_(trainers),
      options_(optionsOf(run, function, threads, unlabelled, saved)),
      reader_(options_) {
  const auto refuse = [&](bool isIdle, std::string_view flag) {
    if (isIdle)
      fail("--{} has no effect on the reader '{}'", flag,
           run.use_fake_data() ? "of fake data" : run.reader());
  };
  refuse(
      !run.vocab_path().empty() && (run.use_fake_data() || !Reader::has_vocabulary(run.reader())),
      "vocab_path");
  const bool hasSides = run.reader() == "parallel_text" && !run.use_fake_data() && !unlabelled;
  refuse(!run.source_lang().empty() && !hasSides, "source_lang");
  refuse(!run.target_lang().empty() && !hasSides, "target_lang");
  refuse(unlabelled && !Reader::decodes_images(run.reader()) &&
             !run.reader().ends_with("sentences") && run.reader() != "parallel_text",
         "unlabelled");
  const bool hasColumns =
      run.reader() == "criteo" || run.reader() == "values" ||
      (Reader::has_columns(run.reader()) && !(unlabelled && Reader::decodes_images(run.reader())));
  refuse(!run.columns().empty() && (run.use_fake_data() || !hasColumns), "columns");
  refuse(!run.optional_slots().empty() && (run.use_fake_data() || run.reader() != "slot_value"),
         "optional_slots");
  refuse(run.batch_tokens() > 0 && std::ranges::none_of(options_.slots, hasAnyLength),
         "batch_tokens");
  refuse(run.max_bad_lines() > 0 &&
             (run.use_fake_data() || run.reader() == "ngrams" ||
              (Reader::knows(run.reader()) && !Reader::has_lines(run.reader()))),
         "max_bad_lines");
  refuse(run.seq_len() > 0 && std::ranges::none_of(options_.slots, hasAnyLength), "seq_len");
}

void Data::saveVocabulary(const fs::path &folder) const {
  reader_.save_vocabulary(folder);
  if (!ngramWords_.empty())
    writeFile(folder / kNgramWordsFile, fmt::format("{}\n", fmt::join(ngramWords_, "\n")));
}

checkpoint::ModelFiles Data::vocabulary() const {
  const ScratchFolder scratch;
  saveVocabulary(scratch.path());
  return filesIn(scratch.path());
}

std::shared_ptr<const Dataset> Data::openNgrams(Split split) {
  const auto fileOf = [&](Split use) {
    const std::vector<fs::path> files = chooseFiles(options_, use).announced();
    if (files.size() > 1)
      fail("sentences are read from one file, but {} has {}", pathOf(options_, use).string(),
           files.size());
    return files[0];
  };
  const fs::path text = fileOf(split);
  const std::int64_t most = limitOf(function_, function_.feeds(function_.feeds_size() - 1));
  const fs::path saved = options_.classes_path / kNgramWordsFile;
  if (ngramWords_.empty() && !options_.classes_path.empty() && fs::exists(saved)) {
    std::istringstream words(readFile(saved));
    ngramWords_.assign(std::istream_iterator<std::string>(words), {});
    if (std::ssize(ngramWords_) > most)
      fail("{} has {} words, but the model takes {}", saved.string(), ngramWords_.size(), most);
  }
  if (ngramWords_.empty())
    ngramWords_ = ngram_words(split == Split::Train ? text : fileOf(Split::Train), most);
  const Shape context = options_.slots[0].shape;
  return open_ngrams(text, ngramWords_, context.empty() ? 0 : static_cast<int>(context[0]));
}

void Data::use(std::shared_ptr<const Dataset> train, std::shared_ptr<const Dataset> test) {
  ownTrain_ = std::move(train);
  ownTest_ = std::move(test);
}

std::shared_ptr<const Dataset> Data::open(Split split) {
  if (ownTrain_ || ownTest_) {
    const std::shared_ptr<const Dataset> &own = split == Split::Train ? ownTrain_ : ownTest_;
    if (!own) fail("this run needs {} too", split == Split::Train ? "data" : "test_data");
    ReaderOptions named = options_;
    named.data_path = "data";
    named.test_data_path = "test_data";
    runtime::requireSlots(*own, named, split);
    return own;
  }
  if (run_.use_fake_data()) {
    const bool tests = split == Split::Test;
    const std::int64_t batches = tests ? kFakeTestBatches : kFakeBatches;
    return reader_.open_fake(batches * run_.batch_size() * trainers_,
                             run_.seed() + (tests ? 1 : 0));
  }
  const std::map<std::string, TextFormat> rows = {{"criteo", TextFormat::Criteo},
                                                  {"multi_slot", TextFormat::MultiSlot},
                                                  {"slot_value", TextFormat::SlotValue},
                                                  {"values", TextFormat::Values}};
  const std::string &format = run_.reader();
  if (!rows.contains(format) && !run_.pipe_command().empty())
    fail("--pipe_command has no effect on the reader '{}'", format);
  if (Reader::knows(format)) return reader_.open(split);
  if (!rows.contains(format) && format != "ngrams") {
    fail(
        "the program's fleet.reader names no reader; call set_reader() before you save it, or give "
        "--text_format, --use_fake_data, or --model to use that model's");
  }
  const auto optional = runtime::splitAtAnyOf(run_.optional_slots(), ",");
  std::shared_ptr<const Dataset> data =
      format == "ngrams" ? openNgrams(split)
                         : openRows(options_, split,
                                    {.format = rows.at(format),
                                     .pipe_command = run_.pipe_command(),
                                     .optional_slots = {optional.begin(), optional.end()}},
                                    function_);
  runtime::requireSlots(*data, options_, split);
  return data;
}

}  // namespace fleet::training
