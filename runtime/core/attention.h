#pragma once

// An attention as the kernels of both devices see it.

#include <cstdint>

namespace fleet::runtime {

struct AttentionTask {
  const float *queries, *keys, *values;
  const bool *mask;
  const std::uint64_t *randomKey;
  float *output, *totals;
  /// Null in the forward pass.
  const float *gradient;
  float *queriesGrad, *keysGrad, *valuesGrad;

  std::int64_t samples, heads, queryCount, keyCount;
  std::int64_t width;  ///< The features of a head.
  /// The number of the first head among those of all trainers' samples.
  std::int64_t firstHead;
  std::int64_t allHeads;  ///< Of a sample, with those that other trainers compute.
  float scale, dropout;
  bool causal;
};

/// Dropout's counter is that of `fleet.random` for [head, query, key], where both are lengths.
constexpr int kAttentionPositionBits = 20;

}  // namespace fleet::runtime
