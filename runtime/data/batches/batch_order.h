#pragma once

#include <cstdint>
#include <vector>

#include "fleet/data_loader.h"

namespace fleet::runtime {

/// Which samples each step of a DataLoader has.
class BatchOrder {
 public:
  /// Throws if the data set is empty or an option is out of range.
  BatchOrder(const Dataset &dataset, const DataLoaderOptions &options);

  [[nodiscard]] std::int64_t stepsPerEpoch() const { return steps_; }
  [[nodiscard]] std::int64_t globalSize(std::int64_t step) { return locate(step).count; }

  /// select() replaces `samples` with this trainer's samples of a step, and selectGlobal() with the
  /// samples of all trainers.
  void select(std::int64_t step, std::vector<std::int64_t> &samples) {
    copySamples(step, ownPart(locate(step)), samples);
  }
  void selectGlobal(std::int64_t step, std::vector<std::int64_t> &samples) {
    copySamples(step, locate(step), samples);
  }

 private:
  /// A range of positions in an epoch's order of samples.
  struct Range {
    std::int64_t first;
    std::int64_t count;
  };

  [[nodiscard]] bool byTokens() const { return options_.batch_tokens > 0; }
  void cutByTokens();
  void orderSamples(std::int64_t epoch);
  [[nodiscard]] Range locate(std::int64_t step);
  [[nodiscard]] Range ownPart(Range global) const;
  void copySamples(std::int64_t step, Range range, std::vector<std::int64_t> &samples);

  DataLoaderOptions options_;
  std::int64_t size_;
  std::int64_t capacity_ = 0;  ///< The capacity of a global batch, in samples or tokens.
  std::int64_t steps_ = 0;
  /// An epoch's order of samples. It is empty if that is the data set's own order.
  std::vector<std::int64_t> sampleOrder_;
  std::int64_t sampleOrderEpoch_ = -1;

  // These fields are used only with batch_tokens. Lengths never change, so every epoch is cut at
  // the same positions.
  std::vector<std::int64_t> lengths_;
  std::vector<Range> batches_;
  std::vector<std::int64_t> batchOrder_;
  std::int64_t batchOrderEpoch_ = -1;
};

}  // namespace fleet::runtime
