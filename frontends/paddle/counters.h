#pragma once

// What can be said of a loop's integers before it runs: how wide `x[i:i+2]` is, how many rounds
// there are, and how far they write into an array.

#include "frontends/layers/layer.h"

namespace fleet::paddle {

using namespace frontend;  // NOLINT(google-build-using-namespace)

/// An integer, as a size plus multiples of elements that only a step knows.
struct Linear {
  using Element = std::pair<const void *, int64_t>;  ///< A value, and a position in it.

  /// The element of an integer tensor at a position in row-major order.
  [[nodiscard]] static Linear of(Value tensor, int64_t position = 0);

  [[nodiscard]] Linear plus(const Linear &other, int64_t times = 1) const;
  /// Returns nothing unless it follows from the shapes alone.
  [[nodiscard]] std::optional<Extent> size() const {
    return factors.empty() ? std::optional(offset) : std::nullopt;
  }

  Extent offset;
  std::map<Element, int64_t> factors;  ///< None is 0.
};

/// How often a loop runs.
struct Rounds {
  Extent most;
  bool isExact = false;
};

/// The variables of a loop that begin at a size, and change by the same number in each round.
class Counters {
 public:
  /// Adds a loop's variable, if it is such a one. `inside` is its value when a round begins.
  void consider(Value first, Value inside, Value next);
  /// The value of `x` in the round of this number. Returns nothing unless it follows from the
  /// counters, and never falls.
  [[nodiscard]] std::optional<Extent> inRound(const Linear &x, const Extent &round) const;
  /// Takes the conditions for the first round and for each further one. Returns nothing unless a
  /// counter sets a limit.
  [[nodiscard]] std::optional<Rounds> rounds(Value begins, Value goesOn) const;

 private:
  struct Counter {
    Extent first;
    int64_t stride = 0;
  };

  std::map<Linear::Element, Counter> counters_;
};

}  // namespace fleet::paddle
