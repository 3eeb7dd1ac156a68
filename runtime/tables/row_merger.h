#pragma once

#include <span>

#include "runtime/tables/distinct.h"

namespace fleet::runtime {

/// Adds up the rows of a sparse gradient that have the same id, in order and in runs. Its memory
/// serves the next batch too.
class RowMerger {
 public:
  /// Starts anew with those of `ids` that are wanted. Returns the part of `sums` that this fills.
  std::span<float> addUp(std::span<const std::int64_t> ids, std::span<const float> values,
                         std::span<float> sums, const auto &isWanted) {
    distinct_.reset(ids.size());
    if (ids.empty()) return {};
    // Finding all places first lets the processor overlap the lookups.
    places_.resize(ids.size());
    for (std::size_t i = 0; i < ids.size(); ++i)
      places_[i] = isWanted(ids[i]) ? distinct_.numberOf(ids[i]) : kNone;
    return addToPlaces(values, sums);
  }

  /// The id of each row of the sums.
  [[nodiscard]] const std::vector<std::int64_t> &ids() const { return distinct_.ids(); }

 private:
  static constexpr std::uint32_t kNone = ~0U;

  struct Row {
    std::uint32_t terms;
    std::uint32_t number;  ///< Among the frequent rows, once this row has had a whole run.
  };

  std::span<float> addToPlaces(std::span<const float> values, std::span<float> sums);
  /// Uses the code for exactly `width` if that is at most `kWidth`, and otherwise that for any.
  template <std::size_t kWidth>
  void addRows(const float *terms, float *sums, std::size_t width);
  /// Where the runs of a row that has just had a whole run add up.
  double *totalsOf(std::uint32_t place, std::size_t width);

  Distinct distinct_;
  std::vector<std::uint32_t> places_;    ///< Of each entry's row among the sums.
  std::vector<Row> rows_;                ///< By place.
  std::vector<std::uint32_t> frequent_;  ///< The places of the rows that have totals.
  std::vector<double> totals_;
};

}  // namespace fleet::runtime
