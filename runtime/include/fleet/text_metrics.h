#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "fleet/tensor.h"

namespace fleet::metrics {

/// Corpus BLEU-4 of the sentences seen so far, with the brevity penalty and no smoothing.
class Bleu {
 public:
  /// The token `unknown` never matches. Give -1 if there is none.
  Bleu(std::int64_t end, std::int64_t unknown) : end_(end), unknown_(unknown) {}

  /// Adds a batch of sentences. Both tensors are int64 [batch, L], and their L may differ. A
  /// sentence stops before its first -1 or `end`.
  void update(const Tensor &hypotheses, const Tensor &references);
  void reset() { counts_ = {}; }

  /// Returns the score, from 0 to 100.
  [[nodiscard]] double eval() const;

  /// The counts behind the score: for each n from 1 to 4, the matching n-grams and then all
  /// n-grams; last, the references' total length. Add the counts of several Bleu objects to score
  /// all their sentences.
  [[nodiscard]] std::span<std::int64_t> counts() { return counts_; }

 private:
  static constexpr std::size_t kOrders = 4;

  std::int64_t end_;
  std::int64_t unknown_;
  std::array<std::int64_t, 2 * kOrders + 1> counts_{};
};

/// The total edit distance over the references' total length: the word or character error rate.
class ErrorRate {
 public:
  /// Adds a batch of sentences. Both tensors are int64 [batch, L], and their L may differ. A
  /// sentence stops before its first -1.
  void update(const Tensor &hypotheses, const Tensor &references);
  void reset() { counts_ = {}; }

  /// Returns the rate, which can exceed 1. It is NaN until a reference has had a token.
  [[nodiscard]] double eval() const;

  /// The number of edits and the references' total length. Add the counts of several ErrorRate
  /// objects to get the rate of all their sentences.
  [[nodiscard]] std::span<std::int64_t> counts() { return counts_; }

 private:
  std::array<std::int64_t, 2> counts_{};
};

}  // namespace fleet::metrics
