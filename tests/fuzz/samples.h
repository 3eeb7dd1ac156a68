#pragma once

// What the two fuzzers of readers share.

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "fleet/dataset.h"

namespace fleet::fuzz {

/// Reads the first samples of a data set, and its last.
inline void readSamples(const Dataset &data) {
  if (data.size() == 0) return;
  std::vector<std::int64_t> samples(std::min<std::int64_t>(data.size(), 8));
  std::iota(samples.begin(), samples.end(), 0);
  samples.back() = data.size() - 1;
  std::vector<Tensor> batch;
  for (Slot &slot : data.slots()) {
    if (slot.shape[0] == kAnyLength) {
      for (const std::int64_t sample : samples)
        slot.shape[0] = std::max(slot.shape[0], data.length(sample, std::ssize(batch)));
    }
    slot.shape.insert(slot.shape.begin(), std::ssize(samples));
    batch.emplace_back(slot.dtype, slot.shape);
  }
  data.read(samples, batch);
}

template <typename T>
std::string npy(std::string_view type, std::string_view shape, const std::vector<T> &values) {
  const std::string header =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}\n", type, shape);
  return fmt::format("\x93NUMPY\1{0}{1}{0}{2}", '\0', static_cast<char>(header.size()), header)
      .append(reinterpret_cast<const char *>(values.data()), values.size() * sizeof(T));
}

}  // namespace fleet::fuzz
