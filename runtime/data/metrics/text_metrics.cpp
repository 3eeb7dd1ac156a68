#include "fleet/text_metrics.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "runtime/base/fail.h"

namespace fleet::metrics {
namespace {

using Sentence = std::span<const std::int64_t>;

/// Calls `onPair` with each hypothesis and its reference, cut before the first -1 or `end`.
void forEachPair(const Tensor &hypotheses, const Tensor &references, std::int64_t end,
                 const auto &onPair) {
  const auto isRows = [](const Tensor &tensor) {
    return tensor.dtype() == DType::Int64 && tensor.shape().size() == 2;
  };
  if (!isRows(hypotheses) || !isRows(references) ||
      hypotheses.shape()[0] != references.shape()[0]) {
    fail("hypotheses and references must be int64 [batch, length], not {} {} and {} {}",
         to_string(hypotheses.dtype()), to_string(hypotheses.shape()),
         to_string(references.dtype()), to_string(references.shape()));
  }
  const auto rowOf = [&](const Tensor &tensor, std::int64_t i) {
    const Sentence row =
        tensor.values<std::int64_t>().subspan(i * tensor.shape()[1], tensor.shape()[1]);
    return Sentence(row.begin(), std::ranges::find_if(
                                     row, [&](std::int64_t id) { return id == -1 || id == end; }));
  };
  for (std::int64_t i = 0; i < hypotheses.shape()[0]; ++i)
    onPair(rowOf(hypotheses, i), rowOf(references, i));
}

/// The n-grams of `row` that do not have `unknown`, in order.
std::vector<Sentence> sortedNgrams(Sentence row, std::size_t n, std::int64_t unknown) {
  std::vector<Sentence> ngrams;
  for (std::size_t i = 0; i + n <= row.size(); ++i) {
    const Sentence ngram = row.subspan(i, n);
    if (std::ranges::find(ngram, unknown) == ngram.end()) ngrams.push_back(ngram);
  }
  std::ranges::sort(ngrams, std::ranges::lexicographical_compare);
  return ngrams;
}

std::int64_t editDistance(Sentence from, Sentence to) {
  std::vector<std::int64_t> costs(to.size() + 1);  // The edits that reach each prefix of `to`.
  std::iota(costs.begin(), costs.end(), std::int64_t{0});
  for (const std::int64_t id : from) {
    std::int64_t diagonal = costs[0]++;
    for (std::size_t j = 1; j < costs.size(); ++j) {
      const std::int64_t replaced = diagonal + (id == to[j - 1] ? 0 : 1);
      diagonal = std::exchange(costs[j], std::min({replaced, costs[j] + 1, costs[j - 1] + 1}));
    }
  }
  return costs.back();
}

}  // namespace

void Bleu::update(const Tensor &hypotheses, const Tensor &references) {
  forEachPair(hypotheses, references, end_, [&](Sentence hypothesis, Sentence reference) {
    for (std::size_t n = 1; n <= std::min(kOrders, hypothesis.size()); ++n) {
      std::vector<Sentence> matches;
      std::ranges::set_intersection(
          sortedNgrams(hypothesis, n, unknown_), sortedNgrams(reference, n, unknown_),
          std::back_inserter(matches), std::ranges::lexicographical_compare);
      counts_[2 * n - 2] += std::ssize(matches);
      counts_[2 * n - 1] += static_cast<std::int64_t>(hypothesis.size() - n + 1);
    }
    counts_.back() += std::ssize(reference);
  });
}

double Bleu::eval() const {
  const auto ratio = [&](std::size_t over, std::size_t under) {
    return static_cast<double>(counts_[over]) / static_cast<double>(counts_[under]);
  };
  double logPrecision = 0;
  for (std::size_t i = 0; i < kOrders; ++i) {
    if (counts_[2 * i] == 0) return 0;
    logPrecision += std::log(ratio(2 * i, 2 * i + 1)) / kOrders;
  }
  const double logPenalty = std::min(0.0, 1 - ratio(2 * kOrders, 1));
  return 100 * std::exp(logPrecision + logPenalty);
}

void ErrorRate::update(const Tensor &hypotheses, const Tensor &references) {
  forEachPair(hypotheses, references, -1, [&](Sentence hypothesis, Sentence reference) {
    counts_[0] += editDistance(hypothesis, reference);
    counts_[1] += std::ssize(reference);
  });
}

double ErrorRate::eval() const {
  if (counts_[1] == 0) return std::numeric_limits<double>::quiet_NaN();
  return static_cast<double>(counts_[0]) / static_cast<double>(counts_[1]);
}

}  // namespace fleet::metrics
