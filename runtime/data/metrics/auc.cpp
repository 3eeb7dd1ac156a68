#include "fleet/auc.h"

#include <cmath>

#include "runtime/base/fail.h"

namespace fleet::metrics {

Auc::Auc(int num_thresholds) {
  constexpr int kMost = 1 << 24;
  if (num_thresholds < 1 || num_thresholds > kMost)
    fail("an AUC has from 1 to {} thresholds, not {}", kMost, num_thresholds);
  counts_.resize(2 * (static_cast<std::size_t>(num_thresholds) + 1));
}

void Auc::update(const Tensor &predictions, const Tensor &labels) {
  const std::span<const float> scores = predictions.values<float>();
  const std::span<const std::int64_t> classes = labels.values<std::int64_t>();
  const std::size_t width = scores.size() == classes.size() ? 1 : 2;
  if (scores.size() != width * classes.size()) {
    fail("an AUC needs one or two probabilities for each label, not {} for {}",
         to_string(predictions.shape()), to_string(labels.shape()));
  }
  const auto scoreOf = [&](std::size_t sample) { return scores[(sample + 1) * width - 1]; };
  for (std::size_t i = 0; i < classes.size(); ++i) {
    if (std::isnan(scoreOf(i)) || scoreOf(i) < 0 || scoreOf(i) > 1 || classes[i] < 0 ||
        classes[i] > 1) {
      fail("an AUC needs probabilities and labels of 0 or 1, but sample {} has {} and {}", i,
           scoreOf(i), classes[i]);
    }
  }
  const std::size_t last = counts_.size() / 2 - 1;
  for (std::size_t i = 0; i < classes.size(); ++i)
    ++counts_[2 * static_cast<std::size_t>(double{scoreOf(i)} * static_cast<double>(last)) +
              classes[i]];
}

void Auc::reset() { std::ranges::fill(counts_, 0); }

double Auc::eval() const {
  double negatives = 0;
  double positives = 0;
  double ordered = 0;
  for (std::size_t i = 0; i < counts_.size(); i += 2) {
    const auto negative = static_cast<double>(counts_[i]);
    const auto positive = static_cast<double>(counts_[i + 1]);
    ordered += positive * (negatives + negative / 2);
    negatives += negative;
    positives += positive;
  }
  return ordered / (positives * negatives);
}

}  // namespace fleet::metrics
