#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "fleet/dataset.h"

namespace fleet::runtime {

/// Throws unless an option that gives a side of the images, or the threads, is in range.
void checkSide(std::string_view option, std::int64_t pixels);
void checkThreads(int threads);

/// Checks a batch as checkBatch() does, and also that each sample fits in the slots of any length.
void checkPaddedBatch(const Dataset &dataset, std::span<const std::int64_t> samples,
                      std::span<const Tensor> batch);

/// Calls `readRow` with each index of `samples`, on up to `threads` threads of which the caller is
/// one. If any calls throw, the error of the lowest sample is rethrown.
void forEachRow(std::span<const std::int64_t> samples, int threads,
                const std::function<void(std::int64_t)> &readRow);

}  // namespace fleet::runtime
