#pragma once

// One tile of a product that skips an operand's zeros, in AVX-512. No zero is skipped that would
// meet an infinity or a NaN.

#include "runtime/x86/processor.h"

namespace fleet::runtime::x86::sparse {

using Index = std::int64_t;

constexpr Index kLanes = 16;
constexpr Index kMostRows = 256, kMostColumns = 5 * kLanes;  ///< The limits of a tile.
/// Skipping zeros does not pay in a product with fewer rows, columns or terms.
constexpr Index kShortestSide = 64;

/// An operand as the product sees it. Its memory is row-major, or that of its transpose.
struct Matrix {
  const float *data;
  Index rows, columns;
  bool isTransposed;
};

/// Some rows of the sparse operand, times some columns of the dense one.
struct Tile {
  Matrix sparse, dense;
  Index row, rows, column, columns;
};

[[nodiscard]] inline bool runsOn(const Processor &processor) {
  return processor.has("avx512f") && processor.has("bmi") && processor.has("bmi2");
}

/// Writes the tile to its place in the whole `result`, which is row-major or the transpose of that.
void multiply(const Tile &tile, float *result, bool isTransposed);

}  // namespace fleet::runtime::x86::sparse
