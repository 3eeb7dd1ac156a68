#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fleet/tensor.h"

namespace fleet::metrics {

/// The area under the ROC curve of the samples seen so far. Scores that fall between the same two
/// thresholds count as tied.
class Auc {
 public:
  explicit Auc(int num_thresholds = 16383);

  /// `predictions` are probabilities: [batch, 1] of the positive class, or [batch, 2] of both.
  /// `labels` are int64, 0 or 1.
  void update(const Tensor &predictions, const Tensor &labels);
  void reset();

  /// Returns the area, which is NaN unless both classes have been seen.
  [[nodiscard]] double eval() const;

  /// The histogram of scores: for each bucket, the number of negative and then of positive samples.
  /// Add the counts of several Auc objects to get the AUC of all their samples.
  [[nodiscard]] std::span<std::int64_t> counts() { return counts_; }

 private:
  std::vector<std::int64_t> counts_;
};

}  // namespace fleet::metrics
