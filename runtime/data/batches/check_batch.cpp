#include "runtime/data/batches/check_batch.h"

#include <algorithm>

#include "runtime/base/fail.h"

namespace fleet {

bool fits(const Slot &slot, DType dtype, std::span<const std::int64_t> shape) {
  const std::size_t free = hasAnyLength(slot) ? 1 : 0;
  return dtype == slot.dtype && shape.size() == slot.shape.size() &&
         std::ranges::equal(shape.subspan(free), std::span(slot.shape).subspan(free));
}

std::string describe(const Slot &slot) {
  std::string shape = to_string(slot.shape);
  if (hasAnyLength(slot)) shape.replace(1, 2, "any");
  return fmt::format("{} {}", to_string(slot.dtype), shape);
}

void checkBatch(std::span<const Slot> slots, std::int64_t size,
                std::span<const std::int64_t> samples, std::span<const Tensor> batch) {
  if (batch.size() != slots.size()) {
    fail("the data set has {} slots, but the batch has {} tensors", slots.size(), batch.size());
  }
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const Shape &shape = batch[i].shape();
    if (shape.empty() || shape[0] < std::ssize(samples) ||
        !fits(slots[i], batch[i].dtype(), std::span(shape).subspan(1))) {
      fail("cannot read {} samples of slot {}, each {}, into a {} {} tensor", samples.size(), i,
           describe(slots[i]), to_string(batch[i].dtype()), to_string(shape));
    }
  }
  for (const std::int64_t sample : samples) {
    if (sample < 0 || sample >= size) fail("no sample {} in a data set of {}", sample, size);
  }
}

void checkLabel(std::int64_t label, std::int64_t classes, const std::string &file) {
  if (label < 0 || label >= classes)
    fail("{} is {}, but the model takes 0 to {}; see --class_num",
         file.empty() ? "the label" : "a label of " + file, label, classes - 1);
}

}  // namespace fleet
