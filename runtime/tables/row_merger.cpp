#include "runtime/tables/row_merger.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/core/reduction.h"
#include "runtime/kernels/runs.h"
#include "runtime/x86/clones.h"

namespace fleet::runtime {
namespace {

/// Each width up to this has code of its own: a loop over so few terms is mostly overhead.
constexpr std::size_t kMostUnrolled = 32;

/// Adds a row in vectors of `kLanes`, and what is left in ever smaller ones.
template <std::size_t kLanes = 8>
[[gnu::always_inline]] inline void addRow(float *sums, const float *terms, std::size_t width) {
  using Vector [[gnu::vector_size(kLanes * sizeof(float))]] = float;
  for (; width >= kLanes; width -= kLanes, sums += kLanes, terms += kLanes) {
    Vector sum, term;
    std::memcpy(&sum, sums, sizeof sum);
    std::memcpy(&term, terms, sizeof term);
    sum += term;
    std::memcpy(sums, &sum, sizeof sum);
  }
  if constexpr (kLanes > 1) addRow<kLanes / 2>(sums, terms, width);
}

}  // namespace

double *RowMerger::totalsOf(std::uint32_t place, std::size_t width) {
  Row &row = rows_[place];
  if (row.terms == kRunTerms) {
    row.number = frequent_.size();
    frequent_.push_back(place);
    totals_.resize(frequent_.size() * width);
  }
  return &totals_[row.number * width];
}

template <std::size_t kWidth>
[[gnu::always_inline]] inline void RowMerger::addRows(const float *terms, float *sums,
                                                      std::size_t width) {
  if constexpr (kWidth > 0) {
    if (width != kWidth) return addRows<kWidth - 1>(terms, sums, width);
  }
  Row *rows = rows_.data();
  for (const std::uint32_t place : places_) {
    if (place != kNone) {
      float *sum = sums + place * width;
      addRow(sum, terms, width);
      if (++rows[place].terms % kRunTerms == 0) [[unlikely]] {
        double *totals = totalsOf(place, width);
#pragma omp simd
        for (std::size_t j = 0; j < width; ++j) totals[j] += std::exchange(sum[j], 0.0F);
      }
    }
    terms += width;
  }
}

FLEET_VECTORIZED
std::span<float> RowMerger::addToPlaces(std::span<const float> values, std::span<float> sums) {
  const std::size_t width = values.size() / places_.size();
  sums = sums.first(ids().size() * width);
  std::ranges::fill(sums, 0.0F);
  rows_.assign(ids().size(), {});
  frequent_.clear();
  totals_.clear();
  addRows<kMostUnrolled>(values.data(), sums.data(), width);
  for (std::size_t number = 0; number < frequent_.size(); ++number)
    addTotalsToRun(sums.subspan(frequent_[number] * width, width), &totals_[number * width]);
  return sums;
}

}  // namespace fleet::runtime
