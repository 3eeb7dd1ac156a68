#pragma once

// What both models of translation share.

#include "fleet/text_sets.h"
#include "parts.h"

namespace fleet::models {

/// In a vocabulary of words, this one id begins and ends a sentence.
constexpr std::int64_t kBoundary = 0;

struct SentencePairs {
  Variable source = layers::sequence_data("source");
  /// The target, shifted to follow kBoundary.
  Variable previous = layers::sequence_data("previous");
  Variable next = layers::sequence_data("next", {.like = previous});
  Variable sourceMask = layers::greater_equal(source, 0);
};

/// Makes the best of `beams` the model's output, and reports its BLEU.
inline void translateWith(Model &model, const layers::Beams &beams, const SentencePairs &pairs) {
  const Variable best = layers::reshape(layers::slice(beams.ids, 1, 0, 1), {0, -1});
  model.output = best;
  model.measures.push_back({"bleu", "bleu", {best, pairs.next}});
  model.seq_len = best.shape()[1];
}

}  // namespace fleet::models
