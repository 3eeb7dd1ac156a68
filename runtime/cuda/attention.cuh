#pragma once

// Attention with a warp for each row of a result. To compute weights, the warp's lanes take 32 keys
// (or queries) at a time. To compute the weighted sums, they divide the features among them. No
// weight is written to memory.

#include <cfloat>

#include "runtime/base/random.h"
#include "runtime/core/attention.h"
#include "runtime/kernels/convention.h"

namespace fleet::runtime::cuda {

constexpr unsigned kAllLanes = ~0U;
constexpr int kFeaturesPerLane = 256 / kLanes;

/// A row of one head, and what its warp has summed.
struct AttentionRow {
  __device__ AttentionRow(const AttentionTask &task, long positions) : t(task) {
    const long number = (static_cast<long>(blockIdx.x) * blockDim.x + threadIdx.x) / kLanes;
    head = number / positions;
    position = number % positions;
    sample = head / t.heads;
    column = head % t.heads * t.width;
  }

  __device__ long queryAt(long query) const {
    return (sample * t.queryCount + query) * t.heads * t.width + column;
  }
  __device__ long keyAt(long key) const {
    return (sample * t.keyCount + key) * t.heads * t.width + column;
  }

  __device__ bool sees(long query, long key) const {
    return query < t.queryCount && key < t.keyCount && (!t.causal || key <= query) &&
           t.mask[sample * t.keyCount + key];
  }

  __device__ float dot(const float *x, const float *y) const {
    float sum = 0;
    for (int feature = 0; feature < t.width; ++feature) sum += x[feature] * y[feature];
    return sum;
  }

  __device__ float score(long query, long key) const {
    return t.scale * dot(t.queries + queryAt(query), t.keys + keyAt(key));
  }

  /// What dropout multiplies a weight by.
  __device__ float factor(long query, long key) const {
    if (t.dropout == 0) return 1;
    const unsigned long number = t.firstHead + head + sample * (t.allHeads - t.heads);
    const unsigned long counter =
        (((number << kAttentionPositionBits) + query) << kAttentionPositionBits) + key;
    return randomUnit(*t.randomKey, counter) >= t.dropout ? 1 / (1 - t.dropout) : 0;
  }

  /// The weight after dropout, and the gradient of the product of query and key.
  __device__ float2 differentiate(long query, long key, float mean) const {
    const float weight = __expf(score(query, key) - t.totals[head * t.queryCount + query]);
    const float kept = factor(query, key);
    const float slope = dot(t.gradient + queryAt(query), t.values + keyAt(key));
    return {weight * kept, weight * (slope * kept - mean) * t.scale};
  }

  /// Adds each lane's `weight` times that lane's row to `sums`. The lanes' rows begin at `rows`.
  __device__ void add(float (&sums)[kFeaturesPerLane], float weight, const float *rows) const {
#pragma unroll 1
    for (int other = 0; other < kLanes; ++other, rows += t.heads * t.width) {
      const float share = __shfl_sync(kAllLanes, weight, other);
      if (share == 0) continue;
#pragma unroll
      for (int part = 0; part < kFeaturesPerLane; ++part) {
        if (part * kLanes + lane < t.width) sums[part] += share * rows[part * kLanes + lane];
      }
    }
  }

  __device__ void store(const float (&sums)[kFeaturesPerLane], float *row, float scale = 1) const {
#pragma unroll
    for (int part = 0; part < kFeaturesPerLane; ++part) {
      if (part * kLanes + lane < t.width) row[part * kLanes + lane] = sums[part] * scale;
    }
  }

  __device__ long keysSeen() const { return t.causal ? min(t.keyCount, position + 1) : t.keyCount; }

  const AttentionTask &t;
  long head, position, sample, column;
  int lane = threadIdx.x % kLanes;
};

extern "C" {

__global__ void attend(const AttentionTask *task) {
  const AttentionTask t = *task;
  const AttentionRow row(t, t.queryCount);
  if (row.sample >= t.samples) return;
  float sums[kFeaturesPerLane] = {};
  float most = -FLT_MAX;
  float total = 0;
  for (long first = 0; first < row.keysSeen(); first += kLanes) {
    const long key = first + row.lane;
    const bool isSeen = row.sees(row.position, key);
    const float score = isSeen ? row.score(row.position, key) : -FLT_MAX;
    float raised = fmaxf(most, score);
    for (int distance = 1; distance < kLanes; distance *= 2)
      raised = fmaxf(raised, __shfl_xor_sync(kAllLanes, raised, distance));
    const float shrink = __expf(most - raised);
    const float weight = isSeen ? __expf(score - raised) : 0;
    most = raised;
    total = total * shrink + weight;
    for (float &sum : sums) sum *= shrink;
    row.add(sums, weight * row.factor(row.position, key), t.values + row.keyAt(first));
  }
  for (int distance = 1; distance < kLanes; distance *= 2)
    total += __shfl_xor_sync(kAllLanes, total, distance);
  row.store(sums, t.output + row.queryAt(row.position), total == 0 ? 0 : 1 / total);
  if (row.lane == 0)
    t.totals[row.head * t.queryCount + row.position] = total == 0 ? 0 : most + __logf(total);
}

/// `means` gets the product of each query's output and its gradient.
__global__ void attend_to_queries(const AttentionTask *task, float *means) {
  const AttentionTask t = *task;
  const AttentionRow row(t, t.queryCount);
  if (row.sample >= t.samples) return;
  const long own = row.queryAt(row.position);
  const float mean = row.dot(t.gradient + own, t.output + own);
  if (row.lane == 0) means[row.head * t.queryCount + row.position] = mean;
  float sums[kFeaturesPerLane] = {};
  for (long first = 0; first < row.keysSeen(); first += kLanes) {
    const long key = first + row.lane;
    const float slope =
        row.sees(row.position, key) ? row.differentiate(row.position, key, mean).y : 0;
    row.add(sums, slope, t.keys + row.keyAt(first));
  }
  row.store(sums, t.queriesGrad + own);
}

__global__ void attend_to_keys(const AttentionTask *task, const float *means) {
  const AttentionTask t = *task;
  const AttentionRow row(t, t.keyCount);
  if (row.sample >= t.samples) return;
  float ofKeys[kFeaturesPerLane] = {};
  float ofValues[kFeaturesPerLane] = {};
  for (long first = t.causal ? row.position : 0; first < t.queryCount; first += kLanes) {
    const long query = first + row.lane;
    float2 pair = {};
    if (row.sees(query, row.position))
      pair = row.differentiate(query, row.position, means[row.head * t.queryCount + query]);
    row.add(ofValues, pair.x, t.gradient + row.queryAt(first));
    row.add(ofKeys, pair.y, t.queries + row.queryAt(first));
  }
  row.store(ofKeys, t.keysGrad + row.keyAt(row.position));
  row.store(ofValues, t.valuesGrad + row.keyAt(row.position));
}
}

}  // namespace fleet::runtime::cuda
