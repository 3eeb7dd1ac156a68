#include "fleet/data_loader.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <span>
#include <utility>

#include "runtime/fail.h"

namespace fleet {
namespace {

/// Fisher-Yates. The standard fixes the output of seed_seq and mt19937_64, but leaves std::shuffle
/// and the distributions to each library. The remainder's bias is below size / 2^64.
void permute(std::span<std::int64_t> order, std::uint64_t seed, std::uint64_t pass) {
  std::seed_seq words{seed, seed >> 32, pass, pass >> 32};  // It keeps 32 bits of each.
  std::mt19937_64 random(words);
  std::iota(order.begin(), order.end(), std::int64_t{0});
  for (std::size_t n = order.size(); n > 1; --n) std::swap(order[n - 1], order[random() % n]);
}

}  // namespace

DataLoader::DataLoader(std::shared_ptr<const Dataset> dataset, const DataLoaderOptions &options)
    : dataset_(std::move(dataset)), options_(options) {
  if (!dataset_ || dataset_->size() <= 0) fail("the data set has no samples");
  if (options.batch_size <= 0) fail("batch_size must be positive, not {}", options.batch_size);
  if (options.worker_num <= 0) fail("worker_num must be positive, not {}", options.worker_num);
  if (options.worker_index < 0 || options.worker_index >= options.worker_num) {
    fail("worker_index must be from 0 to {}, not {}", options.worker_num - 1, options.worker_index);
  }
  if (__builtin_mul_overflow(options.batch_size, options.worker_num, &full_batch_size_)) {
    fail("batch_size {} is too large for {} trainers", options.batch_size, options.worker_num);
  }
  size_ = dataset_->size();
  if (options.shuffle) order_.resize(size_);
  for (Slot &slot : dataset_->slots()) {
    slot.shape.insert(slot.shape.begin(), std::min(options.batch_size, size_));
    batch_.push_back(buffers_.emplace_back(slot.dtype, std::move(slot.shape)).head(0));
  }
}

std::int64_t DataLoader::steps_per_pass() const { return (size_ - 1) / full_batch_size_ + 1; }

std::int64_t DataLoader::position_in_pass(std::int64_t step) const {
  if (step < 0) fail("there is no step {}: steps count from 0", step);
  return step % steps_per_pass() * full_batch_size_;
}

std::int64_t DataLoader::global_batch_size(std::int64_t step) const {
  return std::min(full_batch_size_, size_ - position_in_pass(step));
}

const std::vector<Tensor> &DataLoader::batch(std::int64_t step) {
  const std::int64_t total = global_batch_size(step);
  const std::int64_t before = std::min(options_.worker_index * options_.batch_size, total);
  const std::int64_t rows = std::min(options_.batch_size, total - before);
  if (rows != std::ssize(samples_)) {
    samples_.resize(rows);
    for (std::size_t slot = 0; slot < batch_.size(); ++slot)
      batch_[slot] = buffers_[slot].head(rows);
  }

  const std::int64_t first = position_in_pass(step) + before;
  if (options_.shuffle) {
    const std::int64_t pass = step / steps_per_pass();
    if (std::exchange(shuffled_pass_, pass) != pass) permute(order_, options_.seed, pass);
    std::copy_n(order_.begin() + first, rows, samples_.begin());
  } else {
    std::iota(samples_.begin(), samples_.end(), first);
  }
  dataset_->read(samples_, batch_);
  return batch_;
}

}  // namespace fleet
