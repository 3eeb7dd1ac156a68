#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "fleet/dataset.h"
#include "fleet/tensor.h"

namespace fleet {

struct DataLoaderOptions {
  std::int64_t batch_size = 32;  ///< Per trainer.
  bool shuffle = false;    ///< A new order for each pass, which depends on seed and pass only.
  std::uint64_t seed = 0;  ///< Must be the same on all trainers.
  int worker_index = 0;
  int worker_num = 1;
};

/// Cuts a data set into global batches and reads one trainer's part of each: trainer r gets samples
/// [r * batch_size, (r + 1) * batch_size). So N trainers at batch B see, step by step, the samples
/// of one process at batch N * B.
///
/// Steps count from 0 across passes and can be read in any order, so a run resumes from its step.
///
///   DataLoader loader(open_idx("mnist", Split::Train), {.batch_size = 128, .shuffle = true});
///   for (std::int64_t step = 0; step < 2 * loader.steps_per_pass(); ++step)
///   use(loader.batch(step));
class DataLoader {
 public:
  /// Throws if the data set is empty or an option is out of range.
  DataLoader(std::shared_ptr<const Dataset> dataset, const DataLoaderOptions &options);

  // Copies would overwrite each other's batches.
  DataLoader(const DataLoader &) = delete;
  DataLoader &operator=(const DataLoader &) = delete;
  DataLoader(DataLoader &&) = default;
  DataLoader &operator=(DataLoader &&) = default;

  /// The same on every trainer.
  [[nodiscard]] std::int64_t steps_per_pass() const;

  /// The samples of all trainers together; fewer than usual only on the last step of a pass.
  [[nodiscard]] std::int64_t global_batch_size(std::int64_t step) const;

  /// This trainer's part, one tensor per slot. On the last step of a pass it may be short or empty.
  /// The next call overwrites it.
  const std::vector<Tensor> &batch(std::int64_t step);

 private:
  [[nodiscard]] std::int64_t position_in_pass(std::int64_t step) const;

  std::shared_ptr<const Dataset> dataset_;
  DataLoaderOptions options_;
  std::int64_t size_ = 0;
  std::int64_t full_batch_size_ = 0;
  std::int64_t shuffled_pass_ = -1;
  std::vector<std::int64_t> order_;    ///< The permutation of `shuffled_pass_`.
  std::vector<std::int64_t> samples_;  ///< The rows of `batch_`.
  std::vector<Tensor> buffers_;
  std::vector<Tensor> batch_;  ///< Heads of `buffers_`.
};

}  // namespace fleet
