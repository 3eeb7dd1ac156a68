#include "runtime/data/images/batch_rows.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/base/fail.h"
#include "runtime/data/batches/check_batch.h"

namespace fleet::runtime {

void checkSide(std::string_view option, std::int64_t pixels) {
  constexpr std::int64_t kLongest = 16'384;
  if (pixels < 1 || pixels > kLongest)
    fail("the images' {} must be from 1 to {}, not {}", option, kLongest, pixels);
}

void checkThreads(int threads) {
  if (threads < 1) fail("threads must be positive, not {}", threads);
}

void checkPaddedBatch(const Dataset &dataset, std::span<const std::int64_t> samples,
                      std::span<const Tensor> batch) {
  const std::vector<Slot> slots = dataset.slots();
  checkBatch(slots, dataset.size(), samples, batch);
  for (int slot = 0; slot < std::ssize(slots); ++slot) {
    if (!hasAnyLength(slots[slot])) continue;
    for (const std::int64_t sample : samples) {
      if (dataset.length(sample, slot) <= batch[slot].shape()[1]) continue;
      fail("sample {} has length {} in slot {}, but the batch has room for {}", sample,
           dataset.length(sample, slot), slot, batch[slot].shape()[1]);
    }
  }
}

void forEachRow(std::span<const std::int64_t> samples, int threads,
                const std::function<void(std::int64_t)> &readRow) {
  std::atomic<std::int64_t> next = 0;
  std::mutex mutex;
  std::exception_ptr error;
  std::int64_t failedSample = 0;
  const auto work = [&] {
    for (std::int64_t row = next++; row < std::ssize(samples); row = next++) {
      try {
        readRow(row);
      } catch (...) {
        const std::scoped_lock lock(mutex);
        if (error && failedSample <= samples[row]) continue;
        error = std::current_exception();
        failedSample = samples[row];
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    while (std::ssize(helpers) + 1 < std::min<std::int64_t>(threads, std::ssize(samples)))
      helpers.emplace_back(work);
    work();
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace fleet::runtime
