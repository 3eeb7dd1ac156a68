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

  /// Each is int64 [batch, L], with its own L. A row stops before its first -1 or `end`.
  void update(const Tensor &hypotheses, const Tensor &references);
  void reset() { counts_ = {}; }

  /// From 0 to 100.
  [[nodiscard]] double eval() const;

  /// For each n the matching and then all n-grams; last, the references' length. Those of several
  /// sets add up.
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
  /// Each is int64 [batch, L], with its own L. A row stops before its first -1.
  void update(const Tensor &hypotheses, const Tensor &references);
  void reset() { counts_ = {}; }

  /// It can exceed 1, and is NaN until a reference has had a token.
  [[nodiscard]] double eval() const;

  /// The edits and the length. Those of several sets add up.
  [[nodiscard]] std::span<std::int64_t> counts() { return counts_; }

 private:
  std::array<std::int64_t, 2> counts_{};
};

}  // namespace fleet::metrics
