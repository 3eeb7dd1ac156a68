#include "tools/training/data.h"

#include <fmt/ranges.h>

#include "fleet/tree.h"
#include "runtime/data/input_file.h"
#include "runtime/data/rows.h"
#include "runtime/executor/executable.h"
#include "runtime/fail.h"

namespace fleet::training {
namespace {

/// Where Debian's dataset-fashion-mnist puts its files.
constexpr std::string_view kFashionMnist = "/usr/share/datasets/fashion-mnist";
constexpr std::int64_t kFakeBatches = 80;
constexpr std::int64_t kFakeTestBatches = 10;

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

std::string describe(const std::vector<Slot> &slots) {
  std::vector<std::string> parts;
  parts.reserve(slots.size());
  for (const Slot &slot : slots) {
    parts.push_back(fmt::format("{} {}", to_string(slot.dtype), to_string(slot.shape)));
  }
  return fmt::format("({})", fmt::join(parts, ", "));
}

std::filesystem::path pathOf(const plan::Run &run, Split split) {
  if (split == Split::Test && !run.test_data_path().empty()) return run.test_data_path();
  if (!run.data_path().empty()) {
    if (split == Split::Test && !std::filesystem::is_directory(run.data_path())) {
      fail("--data_path is one file, so --with_test needs --test_data_path");
    }
    return run.data_path();
  }
  if (run.reader() != "idx") fail("this model needs --data_path or --use_fake_data");
  if (!std::filesystem::exists(kFashionMnist)) {
    fail("{} does not exist; install dataset-fashion-mnist, or give --data_path", kFashionMnist);
  }
  return kFashionMnist;
}

/// The number of ids that the program accepts for an input. Zero if it takes any.
std::int64_t limitOf(const plan::Function &function, const plan::Port &feed) {
  for (const plan::Step &step : function.steps()) {
    if (step.check_indices().what() == feed.name()) return step.check_indices().limit();
  }
  return 0;
}

/// In a folder, the names say which files are for what.
std::vector<std::filesystem::path> textFilesOf(const plan::Run &run, Split split) {
  const std::filesystem::path path = pathOf(run, split);
  if (!std::filesystem::is_directory(path)) return {path};
  const std::vector<std::filesystem::path> all = listFiles(path);
  const auto those = [&](bool matches, const std::vector<std::string_view> &words) {
    std::vector<std::filesystem::path> files;
    std::ranges::copy_if(all, std::back_inserter(files), [&](const std::filesystem::path &file) {
      const auto isIn = [&](std::string_view word) {
        return file.filename().string().find(word) != std::string::npos;
      };
      return std::ranges::any_of(words, isIn) == matches;
    });
    return files;
  };
  std::vector<std::filesystem::path> files = those(true, {split == Split::Test ? "test" : "train"});
  if (files.empty() && split == Split::Train) files = those(false, {"test", "valid"});
  if (files.empty() && split == Split::Test && !run.test_data_path().empty()) files = all;
  if (files.empty())
    fail("{} has no files to {} on", path.string(), split == Split::Test ? "test" : "train");
  return files;
}

std::shared_ptr<const Dataset> openRows(const plan::Run &run, Split split, TextFormat format,
                                        const plan::Function &function, int threads) {
  TextOptions options{.format = format, .pipe_command = run.pipe_command()};
  for (const Slot &slot : slotsOf(function)) {
    const plan::Port &feed = function.feeds(static_cast<int>(options.slots.size()));
    options.slots.push_back({feed.name(), slot.dtype, slot.shape, feed.ragged()});
  }
  if (function.feeds_size() > 1) options.hash_size = limitOf(function, function.feeds(1));
  auto rows = std::make_shared<runtime::Rows>(
      runtime::Rows::load(textFilesOf(run, split), options, threads));
  if (rows->size() == 0) fail("{} has no rows of data", pathOf(run, split).string());
  return rows;
}

std::shared_ptr<const Dataset> openNgrams(const plan::Run &run, Split split,
                                          const plan::Function &function) {
  const auto fileOf = [&](Split use) {
    const std::vector<std::filesystem::path> files = textFilesOf(run, use);
    if (files.size() > 1)
      fail("sentences are read from one file, but {} has {}", pathOf(run, use).string(),
           files.size());
    return files[0];
  };
  const Shape context = slotsOf(function)[0].shape;
  return open_ngrams(fileOf(split), fileOf(Split::Train),
                     context.empty() ? 0 : static_cast<int>(context[0]),
                     limitOf(function, function.feeds(function.feeds_size() - 1)));
}

std::shared_ptr<const Dataset> openFiles(const plan::Run &run, Split split,
                                         const plan::Function &function, int threads) {
  const std::map<std::string, TextFormat> formats = {{"criteo", TextFormat::Criteo},
                                                     {"multi_slot", TextFormat::MultiSlot},
                                                     {"slot_value", TextFormat::SlotValue},
                                                     {"values", TextFormat::Values}};
  const std::string &reader = run.reader();
  if (formats.contains(reader)) return openRows(run, split, formats.at(reader), function, threads);
  if (!run.pipe_command().empty()) fail("--pipe_command has no effect on the reader '{}'", reader);
  if (reader == "ngrams") return openNgrams(run, split, function);
  if (reader == "idx") return open_idx(pathOf(run, split), split);
  if (reader == "cifar10") return open_cifar10(pathOf(run, split), split);
  fail(
      "the program's fleet.reader names no reader; give --model to use that model's, "
      "--text_format, or --use_fake_data");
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

std::shared_ptr<const Dataset> openData(const plan::Run &run, Split split,
                                        const plan::Function &function, int trainers, int threads) {
  const std::vector<Slot> slots = slotsOf(function);
  if (run.use_fake_data()) {
    const bool tests = split == Split::Test;
    const std::int64_t batches = tests ? kFakeTestBatches : kFakeBatches;
    return make_fake_dataset(slots, batches * run.batch_size() * trainers,
                             run.seed() + (tests ? 1 : 0));
  }
  std::shared_ptr<const Dataset> data = openFiles(run, split, function, threads);
  if (describe(data->slots()) != describe(slots)) {
    fail("{} holds samples of {}, but the program takes {}", pathOf(run, split).string(),
         describe(data->slots()), describe(slots));
  }
  return data;
}

}  // namespace fleet::training
