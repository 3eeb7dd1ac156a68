#pragma once

// The kernels of sorts, segments and running sums. Each `list_` kernel has a thread for every
// entry, and makes the entries from `total` on sort last.

#include "runtime/core/cumulation.h"
#include "runtime/kernels/convention.h"

namespace fleet::runtime::cuda {

constexpr unsigned long kLastKey = ~0UL;

__device__ inline long threadInGrid() {
  return static_cast<long>(blockIdx.x) * blockDim.x + threadIdx.x;
}

template <typename T>
__device__ void listElements(SortEntry *entries, const T *elements, long total,
                             unsigned long flip) {
  const long i = threadInGrid();
  entries[i] = {i < total ? sortKey(elements[i]) ^ flip : kLastKey, i};
}

template <typename Total, typename T>
__device__ void combineRuns(const SortEntry *entries, const T *values, T *result, long terms,
                            long elements, long width, Cumulation kind, T least) {
  const long element = threadInGrid();
  if (element >= elements) return;
  const unsigned long place = element / width;
  long first = 0;
  for (long end = terms; first < end;) {
    const long middle = (first + end) / 2;
    entries[middle].key < place ? first = middle + 1 : end = middle;
  }
  Total total = kind == Cumulation::Sum ? 0 : least;
  for (; first < terms && entries[first].key == place; ++first) {
    const Total term = values[entries[first].index * width + element % width];
    total = kind == Cumulation::Sum ? cumulated(Cumulation::Sum, total, term)
                                    : cumulated(Cumulation::Max, total, term);
  }
  result[element] = total;
}

template <typename Total, typename T>
__device__ void cumulateLine(const T *from, T *to, long lines, long count, long inner,
                             Cumulation kind, bool reverse) {
  const long line = threadInGrid();
  if (line >= lines) return;
  long at = (line / inner * count + (reverse ? count - 1 : 0)) * inner + line % inner;
  Total total = to[at] = from[at];
  for (long done = 1; done < count; ++done) {
    at += reverse ? -inner : inner;
    to[at] = total = cumulated<Total>(kind, total, from[at]);
  }
}

extern "C" {

__global__ void list_elements_floats(SortEntry *entries, const float *elements, long total,
                                     unsigned long flip) {
  listElements(entries, elements, total, flip);
}
__global__ void list_elements_integers(SortEntry *entries, const long *elements, long total,
                                       unsigned long flip) {
  listElements(entries, elements, total, flip);
}

/// Gives sorted entries the keys that bring each row of `count` together, in its present order.
__global__ void list_ranks(SortEntry *entries, long total, long count) {
  const long i = threadInGrid();
  entries[i].key = i < total ? entries[i].index / count * total + i : kLastKey;
}

__global__ void take_positions(const SortEntry *entries, long *positions, long total, long count,
                               long wanted) {
  if (const long i = threadInGrid(); i < total)
    positions[i] = entries[i / wanted * count + i % wanted].index % count;
}

/// Each row of `count` positions has `places` places of its own.
__global__ void list_places(SortEntry *entries, const long *positions, long total, long count,
                            long places) {
  const long i = threadInGrid();
  const bool isPlaced = i < total && positions[i] >= 0 && positions[i] < places;
  entries[i] = {isPlaced ? i / count * places + positions[i] : kLastKey, i};
}

__global__ void combine_runs_floats(const SortEntry *entries, const float *values, float *result,
                                    long terms, long elements, long width, long kind) {
  combineRuns<double>(entries, values, result, terms, elements, width, Cumulation(kind), -INFINITY);
}
__global__ void combine_runs_integers(const SortEntry *entries, const long *values, long *result,
                                      long terms, long elements, long width, long kind) {
  combineRuns<long>(entries, values, result, terms, elements, width, Cumulation(kind), INT64_MIN);
}

__global__ void cumulate_floats(const float *from, float *to, long lines, long count, long inner,
                                long kind, long reverse) {
  cumulateLine<double>(from, to, lines, count, inner, Cumulation(kind), reverse);
}
__global__ void cumulate_integers(const long *from, long *to, long lines, long count, long inner,
                                  long kind, long reverse) {
  cumulateLine<long>(from, to, lines, count, inner, Cumulation(kind), reverse);
}
}

}  // namespace fleet::runtime::cuda
