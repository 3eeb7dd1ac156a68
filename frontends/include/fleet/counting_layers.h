#pragma once

// Metrics that count across steps, in results of create_variable(). In a synchronous job they count
// the samples of all trainers.

#include "fleet/layers.h"

namespace fleet::layers {

/// assign() for a metric's count. A clone for testing assigns it too, unless it is saved for
/// inference with no result that uses the count.
void update_count(const Variable &count, const Variable &value, Where where = Where::current());

/// Counts the batch's samples in `positives` and `negatives`, and returns the area under the ROC
/// curve of all that are counted. The last column of `scores` has the probability of a positive
/// label, and a label below 0 is not counted.
///
/// Both variables are int64, with a bucket for each of 0 to `thresholds`. With a `window`, only so
/// many steps count: then the variables have the buckets of each of those steps, then their sums,
/// and last the number of steps. Without one, elements after the buckets stay as they are.
Variable count_auc(const Variable &scores, const Variable &labels, const Variable &positives,
                   const Variable &negatives, std::int64_t thresholds, std::int64_t window = 0,
                   Where where = Where::current());

/// Adds to six `totals` of shape [1]: the squared errors, the absolute errors, the predictions,
/// their sigmoids, the labels, and the number of samples.
void count_errors(const Variable &predictions, const Variable &labels,
                  const std::vector<Variable> &totals, Where where = Where::current());

}  // namespace fleet::layers
