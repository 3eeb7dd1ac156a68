#include "runtime/data/check_batch.h"

#include <algorithm>

#include "runtime/fail.h"

namespace fleet {

void checkBatch(std::span<const Slot> slots, std::int64_t size,
                std::span<const std::int64_t> samples, std::span<const Tensor> batch) {
  if (batch.size() != slots.size()) {
    fail("the data set has {} slots, but the batch has {} tensors", slots.size(), batch.size());
  }
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const Shape &shape = batch[i].shape();
    if (batch[i].dtype() != slots[i].dtype || shape.empty() || shape[0] < std::ssize(samples) ||
        !std::ranges::equal(std::span(shape).subspan(1), slots[i].shape)) {
      fail("cannot read {} samples of slot {}, each {} {}, into a {} {} tensor", samples.size(), i,
           to_string(slots[i].dtype), to_string(slots[i].shape), to_string(batch[i].dtype()),
           to_string(shape));
    }
  }
  for (const std::int64_t sample : samples) {
    if (sample < 0 || sample >= size) fail("no sample {} in a data set of {}", sample, size);
  }
}

}  // namespace fleet
