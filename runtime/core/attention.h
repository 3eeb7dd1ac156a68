#pragma once

// An attention as the kernels of both devices see it.

#include <cstdint>

namespace fleet::runtime {

struct AttentionTask {
  const float *queries, *keys, *values;
  const bool *mask;
  const std::uint64_t *randomKey;
  float *output, *totals;
  /// The gradient of the output. It is null in the forward pass.
  const float *gradient;
  float *queriesGrad, *keysGrad, *valuesGrad;

  std::int64_t samples, heads, queryCount, keyCount;
  std::int64_t width;  ///< The features of a head.
  /// The index of this task's first head among the heads of all trainers' samples.
  std::int64_t firstHead;
  /// The heads of one sample, including the heads that other trainers compute.
  std::int64_t allHeads;
  float scale, dropout;
  bool causal;
};

/// Dropout numbers its draws as `fleet.random` does for [head, query, key], where the query and the
/// key are lengths. Each of the two positions takes this many bits.
constexpr int kAttentionPositionBits = 20;

}  // namespace fleet::runtime
