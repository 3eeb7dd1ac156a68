#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "fleet/dataset.h"
#include "fleet/tensor.h"

namespace fleet {

struct DataLoaderOptions {
  std::int64_t batch_size = 32;  ///< The number of samples that each trainer gets in a step.
  /// Gives each epoch a new order, which depends only on the seed and the epoch's number.
  bool shuffle = false;
  std::uint64_t seed = 0;  ///< The seed of the shuffle. It must be the same on all trainers.
  int worker_index = 0;
  int worker_num = 1;
  /// A slot of any length is padded to the longest sample of the global batch, rounded up to a
  /// multiple of this number.
  std::int64_t pad_to_multiple = 4;
  /// The number of tokens that each trainer gets in a step. If positive, it replaces `batch_size`:
  /// a global batch holds samples of similar length, as many as keep rows * longest within
  /// `batch_tokens * worker_num`.
  std::int64_t batch_tokens = 0;
  /// Reads the next step's batch on another thread while the current batch is in use.
  bool prefetch = false;
};

/// Cuts a data set into global batches and reads one trainer's part of each: trainer r gets samples
/// [r * batch_size, (r + 1) * batch_size). So N trainers at batch B see, step by step, the samples
/// of one process at batch N * B.
///
/// Steps count from 0 across epochs, which the names here call passes, and can be read in any
/// order, so a run resumes from its step.
///
///   DataLoader loader(open_idx("mnist", Split::Train), {.batch_size = 128, .shuffle = true});
///   for (std::int64_t step = 0; step < 2 * loader.steps_per_pass(); ++step)
///   use(loader.batch(step));
class DataLoader {
 public:
  /// Throws if the data set is empty or an option is out of range.
  DataLoader(std::shared_ptr<const Dataset> dataset, const DataLoaderOptions &options);

  // A loader cannot be copied, because the copies would overwrite each other's batches.
  DataLoader(const DataLoader &) = delete;
  DataLoader &operator=(const DataLoader &) = delete;
  DataLoader(DataLoader &&) noexcept;
  DataLoader &operator=(DataLoader &&) noexcept;
  ~DataLoader();

  [[nodiscard]] const std::vector<Slot> &slots() const;

  /// The number of steps in an epoch. It is the same on every trainer and in every epoch.
  [[nodiscard]] std::int64_t steps_per_pass() const;

  /// The number of samples that all trainers together get in `step`. Without `batch_tokens`, only
  /// the last step of an epoch can have fewer than the others.
  [[nodiscard]] std::int64_t global_batch_size(std::int64_t step) const;

  /// This trainer's part of the global batch, as one tensor per slot. The part may be short or
  /// empty. The next call overwrites the tensors.
  const std::vector<Tensor> &batch(std::int64_t step);

  /// The index in the data set of each row that the last call of batch() returned.
  [[nodiscard]] const std::vector<std::int64_t> &samples() const;

  static constexpr std::int64_t kVaries = -1;
  /// Hashes by which trainers check that they all read the same data. None is negative but kVaries.
  /// The first hash covers the numbers of samples and slots. Each slot then has a hash of a few
  /// samples, or kVaries if those samples change between `reads` readings, as under random
  /// augmentation. With a `worker_num` of 1, the result is a single 0.
  [[nodiscard]] std::vector<std::int64_t> digests(int reads) const;

  /// Calls `choose` when the loader is first used, and reads the data set that it returns instead.
  /// If `choose` throws, the next use calls it again.
  void choose_at_first_use(std::function<std::shared_ptr<const Dataset>()> choose);

 private:
  struct State;

  [[nodiscard]] State &state() const;

  mutable std::unique_ptr<State> state_;
};

}  // namespace fleet
