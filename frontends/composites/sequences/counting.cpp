#include "fleet/compose.h"
#include "fleet/composite_layers.h"
#include "fleet/counting_layers.h"
#include "fleet/tensor_layers.h"

namespace fleet::layers {
namespace {

/// Adds this step's `counts` to `variable`, and returns the buckets' totals.
Variable addToBuckets(const Variable &variable, const Variable &counts, std::int64_t window) {
  const std::int64_t buckets = counts.shape()[0];
  const Variable stored = flatten(variable);
  const std::int64_t size = stored.shape()[0];
  const std::int64_t first = window * buckets;
  if (variable.dtype() != DType::Int64 || size < first + buckets + (window > 0 ? 1 : 0))
    refuse("'" + variable.name() + "' is not int64 with room for all buckets");
  Variable totals = narrow(stored, 0, first, first + buckets) + counts;
  std::vector<Variable> parts = {totals};
  if (window > 0) {
    const Variable history = reshape(narrow(stored, 0, 0, first), {window, buckets});
    const Variable steps = narrow(stored, 0, size - 1, size);
    const Variable oldest = remainder(steps, static_cast<double>(window));
    totals = totals - flatten(gather(history, oldest, 0, Bounds::Skip));
    const Variable isOldest = equal(iota({window, buckets}, 0), oldest);
    parts = {flatten(layers::where(isOldest, counts, history)), totals, steps + 1};
  } else if (size > buckets) {
    parts.push_back(narrow(stored, 0, buckets, size));
  }
  update_count(variable, reshape(concat(parts, 0), variable.shape()));
  return totals;
}

}  // namespace

Variable count_auc(const Variable &scores, const Variable &labels, const Variable &positives,
                   const Variable &negatives, std::int64_t thresholds, std::int64_t window,
                   Where where) {
  return compose("auc", where, [&] {
    if (thresholds < 1 || window < 0)
      refuse("num_thresholds must be 1 or more, and slide_steps 0 or more");
    const SizeList sizes = scores.sizes();
    if (sizes.size() != 2 || labels.sizes().empty() || labels.sizes().size() > 2)
      refuse("the input must be [batch, classes] and the label [batch, 1], not " +
             to_string(sizes) + " and " + to_string(labels.sizes()));
    const Variable score = flatten(narrow(detach(scores), 1, sizes[1] - 1, sizes[1]));
    const Variable bucket = cast(score * static_cast<double>(thresholds), DType::Int64);
    const Variable label = reshape_to(labels, {sizes[0], 1});
    const Variable ones =
        cast(concat({greater_than(label, 0), equal(label, 0)}, 1), DType::Float32);
    const Variable counts =
        cast(scatter(full({thresholds + 1, 2}, 0), bucket, ones, 0, Combine::Add, Bounds::Check),
             DType::Int64);
    const Variable good = addToBuckets(positives, flatten(narrow(counts, 1, 0, 1)), window);
    const Variable bad = addToBuckets(negatives, flatten(narrow(counts, 1, 1, 2)), window);

    // A negative sample is outscored by the positive ones in higher buckets, and half of its own.
    const auto shareOf = [](const Variable &part, const Variable &all) {
      return cast(part, DType::Float32) / elementwise_max(cast(reduce_sum(all), DType::Float32), 1);
    };
    const Variable twiceAbove = 2 * cumulate(good, 0, Cumulation::Sum, /*reverse=*/true) - good;
    return reduce_sum(shareOf(bad, bad) * shareOf(twiceAbove, good)) / 2;
  });
}

void count_errors(const Variable &predictions, const Variable &labels,
                  const std::vector<Variable> &totals, Where where) {
  compose("ctr_metric_bundle", where, [&] {
    if (predictions.shape() != labels.shape() || labels.shape().empty())
      refuse("the input and the label must have one shape, not " + to_string(predictions.sizes()) +
             " and " + to_string(labels.sizes()));
    const Variable x = detach(predictions);
    const std::vector<Variable> terms = {
        square(x - labels), abs(x - labels), x, sigmoid(x), labels, full({labels.sizes()[0]}, 1)};
    if (totals.size() != terms.size()) refuse("there must be six totals");
    for (std::size_t i = 0; i < terms.size(); ++i)
      update_count(totals[i], totals[i] + reduce_sum(terms[i]));
    return x;
  });
}

}  // namespace fleet::layers
