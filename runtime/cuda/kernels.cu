// The few kernels that the runtime itself needs. Every argument has eight bytes.

#include <cuda_fp16.h>

#include "runtime/cuda/along_axis.cuh"
#include "runtime/cuda/attention.cuh"
#include "runtime/kernels/convention.h"
#include "runtime/kernels/runs.h"

namespace {

using fleet::runtime::kRunTerms;
using fleet::runtime::cuda::kLastKey;
using fleet::runtime::cuda::kSortedPerBlock;
using fleet::runtime::cuda::kThreadsPerBlock;
using fleet::runtime::cuda::SortEntry;
using fleet::runtime::cuda::threadInGrid;

/// One exchange of a bitonic sort that is merging runs of `run`. `entries` start at `first`.
__device__ void exchange(SortEntry *entries, long first, long pair, long distance, long run) {
  const long low = 2 * pair - (pair & (distance - 1));
  const SortEntry left = entries[low];
  const SortEntry right = entries[low + distance];
  const bool descends = left.key != right.key ? left.key > right.key : left.index > right.index;
  if (descends != (((first + low) & run) == 0)) return;
  entries[low] = right;
  entries[low + distance] = left;
}

__device__ bool startsRow(const SortEntry *entries, long i) {
  return i == 0 || entries[i].key != entries[i - 1].key;
}

}  // namespace

extern "C" {

__global__ void set_condition(cudaGraphConditionalHandle branch, const bool *condition) {
  if (threadInGrid() == 0) cudaGraphSetConditional(branch, *condition);
}

__global__ void narrow(const float *from, __half *to, long count) {
  if (const long i = threadInGrid(); i < count) to[i] = __float2half_rn(from[i]);
}

__global__ void widen(const __half *from, float *to, long count) {
  if (const long i = threadInGrid(); i < count) to[i] = __half2float(from[i]);
}

/// Fills memory with numbers that have random signs and digits and a moderate size, whether they
/// are read as f16, as bf16, or in pairs as f32.
__global__ void fill_randomly(unsigned short *halves, long count) {
  if (const long i = threadInGrid(); i < count)
    halves[i] = (fleet::runtime::randomWord(count, i) & 0x83FF) | 0x3C00;
}

/// Adds a bias, and applies a ReLU if asked, to a product for which cuBLASLt has no such epilogue.
__global__ void add_bias(float *result, const float *bias, long count, long columns, long relu) {
  const long i = threadInGrid();
  if (i >= count) return;
  const float sum = result[i] + bias[i % columns];
  result[i] = relu && sum < 0 ? 0 : sum;
}

/// The exchanges that stay inside a block's part, for runs of `shortest` up to `longest`.
__global__ void sort_near(SortEntry *entries, long shortest, long longest) {
  __shared__ SortEntry part[kSortedPerBlock];
  const long first = static_cast<long>(blockIdx.x) * kSortedPerBlock;
  for (int i = threadIdx.x; i < kSortedPerBlock; i += kThreadsPerBlock)
    part[i] = entries[first + i];
  for (long run = shortest; run <= longest; run *= 2) {
    for (long distance = min(run, long{kSortedPerBlock}) / 2; distance > 0; distance /= 2) {
      __syncthreads();
      for (int pair = threadIdx.x; pair < kSortedPerBlock / 2; pair += kThreadsPerBlock)
        exchange(part, first, pair, distance, run);
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < kSortedPerBlock; i += kThreadsPerBlock)
    entries[first + i] = part[i];
}

__global__ void sort_far(SortEntry *entries, long distance, long run) {
  exchange(entries, 0, threadInGrid(), distance, run);
}

// The three list_ kernels have a thread for every entry, and make the entries from `count` on sort
// last.

__global__ void list_rows(SortEntry *entries, const long *rows, long count) {
  const long i = threadInGrid();
  entries[i] = {i < count ? rows[i] : kLastKey, i};
}

/// Without the sign, the bits of floats are in the order of their magnitudes, with NaN last.
__global__ void list_magnitudes(SortEntry *entries, const float *values, long count) {
  const long i = threadInGrid();
  entries[i] = {i < count ? ~(__float_as_uint(values[i]) << 1) : kLastKey, i};
}

__global__ void list_indices(SortEntry *entries, long count) {
  const long i = threadInGrid();
  entries[i].key = i < count ? entries[i].index : kLastKey;
}

__global__ void take_listed(const SortEntry *entries, const float *from, long *indices,
                            float *values, long count) {
  const long i = threadInGrid();
  if (i >= count) return;
  indices[i] = entries[i].index;
  values[i] = from[entries[i].index];
}

/// Runs as one block. It lists where each run of equal keys starts, and fills the rest of `starts`
/// with `count`.
__global__ void find_runs(const SortEntry *entries, long *starts, long count) {
  __shared__ long found[kThreadsPerBlock];
  const long share = (count + kThreadsPerBlock - 1) / kThreadsPerBlock;
  const long begin = threadIdx.x * share;
  const long end = min(begin + share, count);
  long own = 0;
  for (long i = begin; i < end; ++i) own += startsRow(entries, i);
  found[threadIdx.x] = own;
  __syncthreads();
  long next = 0;
  long total = 0;
  for (unsigned thread = 0; thread < kThreadsPerBlock; ++thread) {
    if (thread == threadIdx.x) next = total;
    total += found[thread];
  }
  for (long i = begin; i < end; ++i) {
    if (startsRow(entries, i)) starts[next++] = i;
  }
  for (long i = total + threadIdx.x; i <= count; i += kThreadsPerBlock) starts[i] = count;
}

/// Sums the rows of each run. Each element of `sums` has a thread, which adds its terms in order,
/// as RowMerger does.
__global__ void sum_runs(const SortEntry *entries, const long *starts, const float *values,
                         long *rows, float *sums, long count, long width) {
  const long element = threadInGrid();
  const long run = element / width;
  if (run >= count) return;
  const long column = element % width;
  const long row = starts[run] < count ? static_cast<long>(entries[starts[run]].key) : -1;
  const long end = row != -1 ? starts[run + 1] : 0;
  double total = 0;
  for (long first = starts[run]; first < end; first += kRunTerms) {
    float sum = 0;
    for (long i = first; i < min(first + kRunTerms, end); ++i)
      sum += values[entries[i].index * width + column];
    total += sum;
  }
  sums[element] = total;
  if (column == 0) rows[run] = row;
}
}
