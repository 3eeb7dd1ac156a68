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

  [[nodiscard]] std::int64_t stepsPerPass() const { return steps_; }
  [[nodiscard]] std::int64_t globalSize(std::int64_t step) { return locate(step).count; }

  /// These replace `samples` with this trainer's, or with those of all trainers.
  void select(std::int64_t step, std::vector<std::int64_t> &samples) {
    copySamples(step, ownPart(locate(step)), samples);
  }
  void selectGlobal(std::int64_t step, std::vector<std::int64_t> &samples) {
    copySamples(step, locate(step), samples);
  }

 private:
  /// Positions in a pass's order of samples.
  struct Range {
    std::int64_t first;
    std::int64_t count;
  };

  [[nodiscard]] bool byTokens() const { return options_.batch_tokens > 0; }
  void cutByTokens();
  void orderSamples(std::int64_t pass);
  [[nodiscard]] Range locate(std::int64_t step);
  [[nodiscard]] Range ownPart(Range global) const;
  void copySamples(std::int64_t step, Range range, std::vector<std::int64_t> &samples);

  DataLoaderOptions options_;
  std::int64_t size_;
  std::int64_t capacity_ = 0;  ///< Of a global batch, in samples or tokens.
  std::int64_t steps_ = 0;
  std::vector<std::int64_t> sampleOrder_;  ///< Empty if it is that of the data set.
  std::int64_t sampleOrderPass_ = -1;

  // With batch_tokens only. Lengths never change, so every pass is cut at the same positions.
  std::vector<std::int64_t> lengths_;
  std::vector<Range> batches_;
  std::vector<std::int64_t> batchOrder_;
  std::int64_t batchOrderPass_ = -1;
};

}  // namespace fleet::runtime
