#include "runtime/cpu/sparse_product.h"

#include <algorithm>

#include "runtime/base/divide_up.h"

namespace fleet::runtime {
namespace {

using x86::sparse::Index;
using x86::sparse::kLanes;
using x86::sparse::kMostColumns;
using x86::sparse::kMostRows;
using x86::sparse::kShortestSide;

/// Large products cost more than costOf() says, so a small gain is not taken.
constexpr double kWorthwhile = 0.88;

Matrix transposed(const Matrix &m) { return {m.data, m.columns, m.rows, !m.isTransposed}; }

/// The start of part `part`, of `parts` that are whole vectors and as even as they can be.
Index cut(Index size, Index part, Index parts) {
  return std::min(divideUp(size, kLanes) * part / parts * kLanes, size);
}

/// Each element is summed by one thread, in the same order whichever that is.
void multiply(const Matrix &sparse, const Matrix &dense, float *result, bool isTransposed,
              ThreadTeam *team) {
  const Index threads = team != nullptr ? team->size() : 1;
  const Index across = divideUp(dense.columns, kMostColumns);
  const Index even = divideUp(sparse.rows, kMostRows * threads) * threads;
  const Index down = std::min(even, divideUp(sparse.rows, 3 * kLanes));
  const Index tasks = down * across;
  const auto runPart = [&](Index part) {
    for (Index task = tasks * part / threads; task < tasks * (part + 1) / threads; ++task) {
      const Index row = cut(sparse.rows, task / across, down);
      const Index column = cut(dense.columns, task % across, across);
      x86::sparse::multiply({sparse, dense, row, cut(sparse.rows, task / across + 1, down) - row,
                             column, cut(dense.columns, task % across + 1, across) - column},
                            result, isTransposed);
    }
  };
  team != nullptr ? team->share(threads, runPart) : runPart(0);
}

/// The time of a product that skips the zeros of `sparse`, as a share of a dense one's. The
/// numbers were fitted on Zen 4.
double costOf(const Matrix &sparse, const Matrix &dense) {
  if (std::min({sparse.rows, sparse.columns, dense.columns}) < kShortestSide) return 1;
  constexpr Index kRuns = 32;
  constexpr Index kPrime = 1'000'003;
  const Index starts = sparse.rows * sparse.columns - kLanes;
  Index zeros = 0;
  for (Index run = 0; run < kRuns; ++run) {
    const float *start = sparse.data + (starts * run / kRuns + kPrime * run % (starts / kRuns));
    zeros += std::count(start, start + kLanes, 0.0F);
  }
  const double density = 1 - static_cast<double>(zeros) / (kRuns * kLanes);
  return 0.15 + 1.15 * density + 8 / static_cast<double>(std::min(sparse.rows, kMostRows));
}

}  // namespace

bool multiplyIfSparse(const Matrix &lhs, const Matrix &rhs, float *result, ThreadTeam *team) {
  const double ofLeft = costOf(lhs, rhs);
  const double ofRight = costOf(transposed(rhs), transposed(lhs));
  if (std::min(ofLeft, ofRight) > kWorthwhile) return false;
  if (ofLeft <= ofRight) {
    multiply(lhs, rhs, result, /*isTransposed=*/false, team);
  } else {
    multiply(transposed(rhs), transposed(lhs), result, /*isTransposed=*/true, team);
  }
  return true;
}

}  // namespace fleet::runtime
