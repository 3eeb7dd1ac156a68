#include "runtime/data/batches/batch_order.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <span>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/data/batches/check_batch.h"

namespace fleet::runtime {
namespace {

/// Shuffles by Fisher-Yates. The standard fixes the output of seed_seq and mt19937_64, but leaves
/// std::shuffle and the distributions to each library. The remainder's bias is below size / 2^64.
void permute(std::span<std::int64_t> order, std::uint64_t seed, std::uint64_t epoch) {
  std::seed_seq words{seed, seed >> 32, epoch, epoch >> 32};  // seed_seq keeps 32 bits of each.
  std::mt19937_64 random(words);
  std::iota(order.begin(), order.end(), std::int64_t{0});
  for (std::size_t n = order.size(); n > 1; --n) std::swap(order[n - 1], order[random() % n]);
}

/// The length of each sample's longest slot, and at least 1. Slots of fixed length count only if no
/// slot has any length.
std::vector<std::int64_t> longestSlots(const Dataset &dataset) {
  const std::vector<Slot> slots = dataset.slots();
  std::vector<int> varying;
  std::int64_t fixed = 1;
  for (int slot = 0; slot < std::ssize(slots); ++slot) {
    if (hasAnyLength(slots[slot])) varying.push_back(slot);
    if (!slots[slot].shape.empty()) fixed = std::max(fixed, slots[slot].shape[0]);
  }
  std::vector<std::int64_t> lengths(dataset.size(), varying.empty() ? fixed : 1);
  for (std::int64_t sample = 0; sample < std::ssize(lengths); ++sample) {
    for (const int slot : varying)
      lengths[sample] = std::max(lengths[sample], dataset.length(sample, slot));
  }
  return lengths;
}

}  // namespace

BatchOrder::BatchOrder(const Dataset &dataset, const DataLoaderOptions &options)
    : options_(options), size_(dataset.size()) {
  if (size_ <= 0) fail("the data set has no samples");
  if (options.batch_tokens < 0)
    fail("batch_tokens must be positive or 0, not {}", options.batch_tokens);
  const std::int64_t share = byTokens() ? options.batch_tokens : options.batch_size;
  if (share <= 0) fail("batch_size must be positive, not {}", share);
  if (options.worker_num <= 0) fail("worker_num must be positive, not {}", options.worker_num);
  if (options.worker_index < 0 || options.worker_index >= options.worker_num) {
    fail("worker_index must be from 0 to {}, not {}", options.worker_num - 1, options.worker_index);
  }
  if (__builtin_mul_overflow(share, options.worker_num, &capacity_)) {
    fail("{} {} is too large for {} trainers", byTokens() ? "batch_tokens" : "batch_size", share,
         options.worker_num);
  }
  if (options.shuffle || byTokens()) sampleOrder_.resize(size_);
  if (byTokens()) {
    lengths_ = longestSlots(dataset);
    cutByTokens();
  }
  steps_ = byTokens() ? std::ssize(batches_) : (size_ - 1) / capacity_ + 1;
}

void BatchOrder::cutByTokens() {
  orderSamples(0);
  for (std::int64_t position = 0; position < size_; ++position) {
    const std::int64_t mostRows = capacity_ / lengths_[sampleOrder_[position]];
    if (batches_.empty() || batches_.back().count >= mostRows) batches_.push_back({position, 0});
    ++batches_.back().count;
  }
  batchOrder_.resize(batches_.size());
}

void BatchOrder::orderSamples(std::int64_t epoch) {
  if (!options_.shuffle) epoch = 0;
  if (std::exchange(sampleOrderEpoch_, epoch) == epoch) return;
  if (options_.shuffle) {
    permute(sampleOrder_, options_.seed, epoch);
  } else {
    std::iota(sampleOrder_.begin(), sampleOrder_.end(), std::int64_t{0});
  }
  if (!byTokens()) return;
  const std::vector<std::int64_t> ties = sampleOrder_;
  std::ranges::sort(sampleOrder_, {},
                    [&](std::int64_t i) { return std::pair(lengths_[i], ties[i]); });
}

BatchOrder::Range BatchOrder::locate(std::int64_t step) {
  if (step < 0) fail("there is no step {}: steps count from 0", step);
  const std::int64_t epoch = step / steps_;
  const std::int64_t index = step % steps_;
  if (!byTokens()) return {index * capacity_, std::min(capacity_, size_ - index * capacity_)};
  if (!options_.shuffle) return batches_[index];
  if (std::exchange(batchOrderEpoch_, epoch) != epoch) permute(batchOrder_, ~options_.seed, epoch);
  return batches_[batchOrder_[index]];
}

BatchOrder::Range BatchOrder::ownPart(Range global) const {
  const auto rowsBefore = [&](std::int64_t trainer) {
    if (!byTokens()) return std::min(trainer * options_.batch_size, global.count);
    return trainer * (global.count / options_.worker_num) +
           std::min(trainer, global.count % options_.worker_num);
  };
  const std::int64_t before = rowsBefore(options_.worker_index);
  return {global.first + before, rowsBefore(options_.worker_index + 1) - before};
}

void BatchOrder::copySamples(std::int64_t step, Range range, std::vector<std::int64_t> &samples) {
  samples.resize(range.count);
  if (sampleOrder_.empty()) {
    std::iota(samples.begin(), samples.end(), range.first);
  } else {
    orderSamples(step / steps_);
    std::copy_n(sampleOrder_.begin() + range.first, range.count, samples.begin());
  }
}

}  // namespace fleet::runtime
