#include <algorithm>
#include <atomic>
#include <utility>

#include "fleet/dataset.h"
#include "runtime/base/fail.h"
#include "runtime/data/batches/check_batch.h"

namespace fleet {
namespace {

using SampleFunction = std::function<std::vector<Tensor>(std::int64_t)>;

class FunctionDataset final : public Dataset {
 public:
  FunctionDataset(std::int64_t size, SampleFunction function, std::vector<Slot> slots)
      : size_(size), function_(std::move(function)), slots_(std::move(slots)) {
    for (const Slot &slot : slots_) {
      for (auto &length : lengths_.emplace_back(hasAnyLength(slot) ? size : 0)) length = kNotKnown;
    }
  }

  [[nodiscard]] std::int64_t size() const override { return size_; }
  [[nodiscard]] std::vector<Slot> slots() const override { return slots_; }

  [[nodiscard]] std::int64_t length(std::int64_t sample, int slot) const override {
    if (sample < 0 || sample >= size_) fail("no sample {} in a data set of {}", sample, size_);
    if (!hasAnyLength(slots_.at(slot))) return 0;
    if (lengths_[slot][sample] == kNotKnown) make(sample);
    return lengths_[slot][sample];
  }

  void read(std::span<const std::int64_t> samples, std::span<const Tensor> batch) const override {
    checkBatch(slots_, size_, samples, batch);
    for (std::size_t row = 0; row < samples.size(); ++row) {
      const std::vector<Tensor> tensors = make(samples[row]);
      for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
        const std::span<std::byte> out = batch[slot].bytes();
        const std::size_t rowBytes = out.size() / batch[slot].shape()[0];
        if (tensors[slot].bytes().size() > rowBytes) {
          fail("slot {} of sample {} is {}, too long for a batch of shape {}", slot, samples[row],
               to_string(tensors[slot].shape()), to_string(batch[slot].shape()));
        }
        std::ranges::copy(tensors[slot].bytes(), out.begin() + row * rowBytes);
      }
    }
  }

 private:
  static constexpr std::int64_t kNotKnown = -1;

  /// Calls the function, checks its result and notes the lengths.
  std::vector<Tensor> make(std::int64_t sample) const {
    std::vector<Tensor> tensors = function_(sample);
    if (tensors.size() != slots_.size()) {
      fail("sample {} has {} tensors, but the data set has {} slots", sample, tensors.size(),
           slots_.size());
    }
    for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
      const Tensor &tensor = tensors[slot];
      if (!fits(slots_[slot], tensor.dtype(), tensor.shape())) {
        fail("slot {} of sample {} is {} {}, but the data set's is {}", slot, sample,
             to_string(tensor.dtype()), to_string(tensor.shape()), describe(slots_[slot]));
      }
      if (!hasAnyLength(slots_[slot])) continue;
      std::int64_t known = kNotKnown;
      const std::int64_t length = tensor.shape()[0];
      if (!lengths_[slot][sample].compare_exchange_strong(known, length) && known != length) {
        fail("slot {} of sample {} had length {} and now has {}; a sample must keep its length",
             slot, sample, known, length);
      }
    }
    return tensors;
  }

  std::int64_t size_;
  SampleFunction function_;
  std::vector<Slot> slots_;
  /// Indexed by slot and sample.
  mutable std::vector<std::vector<std::atomic<std::int64_t>>> lengths_;
};

}  // namespace

std::unique_ptr<Dataset> make_dataset(std::int64_t size, SampleFunction sample,
                                      std::vector<Slot> slots) {
  if (size < 0) fail("a data set cannot have {} samples", size);
  if (!sample) fail("make_dataset needs a function that returns a sample");
  if (slots.empty()) {
    if (size == 0) fail("the data set has no samples");
    for (const Tensor &tensor : sample(0)) slots.push_back({tensor.dtype(), tensor.shape()});
    if (slots.empty()) fail("sample 0 has no tensors");
  }
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const auto fixed = std::span(slots[i].shape).subspan(hasAnyLength(slots[i]) ? 1 : 0);
    if (std::ranges::any_of(fixed, [](std::int64_t extent) { return extent < 0; }))
      fail("slot {} is {}, but only its first size may be kAnyLength", i, describe(slots[i]));
  }
  return std::make_unique<FunctionDataset>(size, std::move(sample), std::move(slots));
}

}  // namespace fleet
