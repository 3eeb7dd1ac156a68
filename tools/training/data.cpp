#include "tools/training/data.h"

#include <fmt/ranges.h>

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

}  // namespace

std::shared_ptr<const Dataset> openData(const plan::Run &run, Split split,
                                        const plan::Function &function, int trainers) {
  const std::vector<Slot> slots = slotsOf(function);
  if (run.use_fake_data()) {
    const bool tests = split == Split::Test;
    const std::int64_t batches = tests ? kFakeTestBatches : kFakeBatches;
    return make_fake_dataset(slots, batches * run.batch_size() * trainers,
                             run.seed() + (tests ? 1 : 0));
  }
  if (run.reader() != "idx" && run.reader() != "cifar10") {
    fail(
        "the program's fleet.reader is neither \"idx\" nor \"cifar10\"; give --model to use that "
        "model's reader, or --use_fake_data");
  }
  const std::filesystem::path path = pathOf(run, split);
  std::shared_ptr<const Dataset> data =
      run.reader() == "idx" ? open_idx(path, split) : open_cifar10(path, split);
  if (describe(data->slots()) != describe(slots)) {
    fail("{} holds samples of {}, but the program takes {}", path.string(), describe(data->slots()),
         describe(slots));
  }
  return data;
}

}  // namespace fleet::training
