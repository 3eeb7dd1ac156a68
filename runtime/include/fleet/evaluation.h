#pragma once

#include <functional>
#include <span>
#include <string>

#include "fleet/tensor.h"

namespace fleet::metrics {

/// Accumulates a metric over the batches of a test set. The kind of metric decides which tensors
/// each batch must give:
///
///   mean        a mean and, unless it is over the samples, the number of its terms
///   perplexity  a mean cross-entropy and, unless it is over the samples, the number of its terms
///   auc         probabilities and labels
///   bleu        hypotheses and references, in a vocabulary of words
///   error_rate  hypotheses and references
///   map         detections, boxes, labels and which boxes are difficult
class Evaluation {
 public:
  /// Throws unless `kind` is one of the kinds above, and takes that many tensors.
  Evaluation(const std::string &kind, std::size_t tensors);

  void update(std::span<const Tensor> tensors, std::int64_t samples) { update_(tensors, samples); }
  [[nodiscard]] double eval() const { return eval_(); }

 private:
  template <typename Metric, std::size_t... Index>
  void use(Metric metric, std::index_sequence<Index...> /*tensors*/);

  std::function<void(std::span<const Tensor>, std::int64_t)> update_;
  std::function<double()> eval_;
};

}  // namespace fleet::metrics
