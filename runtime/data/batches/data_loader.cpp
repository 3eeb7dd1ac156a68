#include "fleet/data_loader.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <future>
#include <limits>
#include <span>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/base/memory.h"
#include "runtime/data/batches/batch_order.h"
#include "runtime/data/batches/check_batch.h"

namespace fleet {
namespace {

/// One trainer's rows of one step.
struct Part {
  std::vector<std::int64_t> samples;
  /// The samples of all trainers, if a slot has any length.
  std::vector<std::int64_t> globalSamples;
  std::vector<Tensor> buffers;
  std::vector<Tensor> batch;  ///< The leading rows of `buffers`.
};

void pad(const Tensor &tensor) {
  const bool isInteger = tensor.dtype() == DType::Int32 || tensor.dtype() == DType::Int64;
  std::ranges::fill(tensor.bytes(), isInteger ? std::byte{0xff} : std::byte{0});
}

/// Whether `rows` samples of this type and shape can be the head of `buffer`.
bool hasRoom(const Tensor &buffer, std::int64_t rows, const Slot &sample) {
  return buffer.shape()[0] >= rows &&
         fits(sample, buffer.dtype(), std::span(buffer.shape()).subspan(1));
}

}  // namespace

struct DataLoader::State {
  State(std::shared_ptr<const Dataset> data, const DataLoaderOptions &settings)
      : dataset(std::move(data)),
        options(settings),
        order(*dataset, options),
        slots(dataset->slots()) {}

  [[nodiscard]] std::int64_t paddedLength(std::span<const std::int64_t> samples, int slot) const {
    std::int64_t longest = 1;
    for (const std::int64_t sample : samples)
      longest = std::max(longest, dataset->length(sample, slot));
    return ((longest - 1) / options.pad_to_multiple + 1) * options.pad_to_multiple;
  }

  void select(std::int64_t step, Part &part) {
    order.select(step, part.samples);
    if (std::ranges::any_of(slots, hasAnyLength)) order.selectGlobal(step, part.globalSamples);
  }

  /// Reads the samples that `part` names. It changes nothing else, so any thread may call it.
  void read(std::int64_t epoch, Part &part) const try {
    const std::int64_t rows = std::ssize(part.samples);
    part.buffers.resize(slots.size());
    part.batch.resize(slots.size());
    for (int i = 0; i < std::ssize(slots); ++i) {
      Slot padded = slots[i];
      if (hasAnyLength(slots[i])) padded.shape[0] = paddedLength(part.globalSamples, i);
      if (!hasRoom(part.buffers[i], rows, padded)) {
        padded.shape.insert(padded.shape.begin(), rows);
        part.buffers[i] = Tensor(padded.dtype, std::move(padded.shape));
      }
      part.batch[i] = part.buffers[i].head(rows);
      if (hasAnyLength(slots[i])) pad(part.batch[i]);
    }
    dataset->read_in_pass(epoch, part.samples, part.batch);
  } catch (...) {
    rethrowNamingMemory(fmt::format("a batch of {} samples", part.samples.size()));
  }

  /// Makes `step` current and returns true, if it is the step that was read ahead. Any other step
  /// that was read ahead is dropped, with its error.
  [[nodiscard]] bool takeAhead(std::int64_t step) {
    if (!reading.valid()) return false;
    std::future<void> done = std::move(reading);
    done.wait();
    if (step != aheadStep) return false;
    done.get();
    std::swap(current, ahead);
    return true;
  }

  void readAhead(std::int64_t step) {
    aheadStep = step;
    select(step, ahead);
    reading = std::async(std::launch::async,
                         [this, epoch = step / order.stepsPerEpoch()] { read(epoch, ahead); });
  }

  std::shared_ptr<const Dataset> dataset;
  DataLoaderOptions options;
  std::function<std::shared_ptr<const Dataset>()> choose;
  runtime::BatchOrder order;
  std::vector<Slot> slots;
  Part current;
  Part ahead;
  std::int64_t aheadStep = -1;
  /// This field is last, so that its thread ends before the other fields are destroyed.
  std::future<void> reading;
};

DataLoader::DataLoader(std::shared_ptr<const Dataset> dataset, const DataLoaderOptions &options) {
  if (!dataset) fail("the data set has no samples");
  if (options.pad_to_multiple <= 0)
    fail("pad_to_multiple must be positive, not {}", options.pad_to_multiple);
  state_ = std::make_unique<State>(std::move(dataset), options);
}

DataLoader::DataLoader(DataLoader &&) noexcept = default;
DataLoader &DataLoader::operator=(DataLoader &&) noexcept = default;
DataLoader::~DataLoader() = default;

void DataLoader::choose_at_first_use(std::function<std::shared_ptr<const Dataset>()> choose) {
  state_->choose = std::move(choose);
}

DataLoader::State &DataLoader::state() const {
  if (!state_->choose) return *state_;
  std::shared_ptr<const Dataset> chosen = state_->choose();
  if (chosen != state_->dataset)
    state_ = std::make_unique<State>(std::move(chosen), state_->options);
  state_->choose = nullptr;
  return *state_;
}

const std::vector<Slot> &DataLoader::slots() const { return state().slots; }

std::int64_t DataLoader::steps_per_pass() const { return state().order.stepsPerEpoch(); }

std::int64_t DataLoader::global_batch_size(std::int64_t step) const {
  return state().order.globalSize(step);
}

const std::vector<Tensor> &DataLoader::batch(std::int64_t step) {
  State &state = this->state();
  if (!state.takeAhead(step)) {
    state.select(step, state.current);
    state.read(step / steps_per_pass(), state.current);
  }
  if (state.options.prefetch && step < std::numeric_limits<std::int64_t>::max())
    state.readAhead(step + 1);
  return state.current.batch;
}

std::vector<std::int64_t> DataLoader::digests(int reads) const {
  constexpr std::int64_t kProbes = 8;
  const State &own = state();
  if (own.options.worker_num == 1) return {0};
  const auto extend = [](std::int64_t &hash, std::span<const std::byte> bytes) {
    hash = static_cast<std::int64_t>(XXH3_64bits_withSeed(bytes.data(), bytes.size(), hash) >> 1);
  };
  const std::int64_t size = own.dataset->size();
  DataLoader probes(own.dataset, {.batch_size = 1});
  const auto readOnce = [&] {
    std::vector<std::int64_t> hashes(1 + own.slots.size());
    const std::array sizes{size, std::ssize(own.slots)};
    extend(hashes[0], std::as_bytes(std::span(sizes)));
    for (std::int64_t probe = 0; probe < kProbes; ++probe) {
      const std::vector<Tensor> &batch = probes.batch((size - 1) * probe / (kProbes - 1));
      for (std::size_t slot = 0; slot < batch.size(); ++slot) {
        // Processors may round the pixels of an image differently.
        if (batch[slot].shape().size() < 4) extend(hashes[1 + slot], batch[slot].bytes());
      }
    }
    return hashes;
  };
  std::vector<std::int64_t> hashes = readOnce();
  for (int read = 1; read < reads; ++read) {
    std::ranges::transform(hashes, readOnce(), hashes.begin(),
                           [](auto first, auto again) { return first == again ? first : kVaries; });
  }
  return hashes;
}

const std::vector<std::int64_t> &DataLoader::samples() const { return state_->current.samples; }

}  // namespace fleet
