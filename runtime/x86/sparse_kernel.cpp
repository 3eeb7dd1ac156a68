// A panel of the dense operand stays in the first-level cache, where a load is as fast as a
// multiplication. Each row of the sparse one then picks the panel's rows by the bits of a mask.

#include "runtime/x86/sparse_kernel.h"

#include <immintrin.h>

#include <algorithm>
#include <array>

#define FLEET_AVX512 __attribute__((target("avx512f,bmi,bmi2")))

namespace fleet::runtime::x86::sparse {
namespace {

using Vector = float __attribute__((vector_size(64)));

constexpr Index kDepth = 64;  ///< The rows of a panel, and the bits of a mask.

__mmask16 firstLanes(Index count) { return (1U << std::clamp<Index>(count, 0, kLanes)) - 1; }

FLEET_AVX512 Vector loadSome(const float *from, Index count) {
  return _mm512_maskz_loadu_ps(firstLanes(count), from);
}

FLEET_AVX512 __mmask16 nonZeros(Vector values) {
  return _mm512_cmp_ps_mask(values, _mm512_setzero_ps(), _CMP_NEQ_UQ);
}

/// Zeros, but NaN where a value is not finite. The bits of several can be joined by "or".
FLEET_AVX512 __m512i flawsOf(Vector values) {
  return _mm512_castps_si512(_mm512_sub_ps(values, values));
}

/// Of up to 16 x 16 elements, writes each column as a row of `lanes`, padded with zeros. Returns
/// their flaws.
FLEET_AVX512 __m512i transposeBlock(const float *from, Index stride, Index rows, Index columns,
                                    float *to, Index toStride, Index lanes) {
  std::array<Vector, kLanes> block{};
  __m512i flaws{};
  for (Index i = 0; i < std::min(rows, kLanes); ++i) {
    block[i] = loadSome(from + i * stride, columns);
    flaws |= flawsOf(block[i]);
  }
  const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    const std::array<Vector, kLanes> old = block;
#pragma GCC unroll 8
    for (Index i = 0; i < kLanes / 2; ++i) {
      block[2 * i] = _mm512_permutex2var_ps(old[i], low, old[i + kLanes / 2]);
      block[2 * i + 1] = _mm512_permutex2var_ps(old[i], high, old[i + kLanes / 2]);
    }
  }
  for (Index i = 0; i < std::min(columns, kLanes); ++i)
    _mm512_mask_storeu_ps(to + i * toStride, firstLanes(lanes), block[i]);
  return flaws;
}

template <Index Vectors>
class TileProduct {
 public:
  explicit TileProduct(const Tile &tile)
      : tile_(tile) {}  // NOLINT(*-member-init): all are set before use.

  FLEET_AVX512 void run(float *result, bool isTransposed) {
    for (Index first = 0; first < tile_.sparse.columns; first += kDepth) {
      const Index depth = std::min(kDepth, tile_.sparse.columns - first);
      pack(first, depth);
      tile_.sparse.isTransposed ? addColumns(first, depth) : addRows(first, depth);
    }
    store(result, isTransposed);
  }

 private:
  using Row = std::array<Vector, Vectors>;
  static constexpr Index kWidth = Vectors * kLanes;

  FLEET_AVX512 void pack(Index first, Index depth) {
    const Matrix &m = tile_.dense;
    __m512i flaws{};
    for (Index k = 0; k < depth; k += m.isTransposed ? kLanes : 1) {
      for (Index j = 0; j < Vectors; ++j) {
        const Index column = tile_.column + j * kLanes;
        const Index rest = tile_.columns - j * kLanes;
        if (m.isTransposed) {
          flaws |= transposeBlock(m.data + column * m.rows + first + k, m.rows, rest, depth - k,
                                  reinterpret_cast<float *>(&panel_[k][j]), kWidth, kLanes);
        } else {
          panel_[k][j] = loadSome(m.data + (first + k) * m.columns + column, rest);
          flaws |= flawsOf(panel_[k][j]);
        }
      }
    }
    unskipped_ = _mm512_test_epi32_mask(flaws, flaws) == 0 ? 0 : _bzhi_u64(~0ULL, depth);
  }

  template <Index Stride>
  FLEET_AVX512 void add(Index row, const float *factors, std::uint64_t mask, bool isFirst) {
    Row sums{};
#pragma GCC unroll 8
    for (Index j = 0; j < Vectors; ++j) sums[j] = isFirst ? Vector{} : sums_[row][j];
    for (; mask != 0; mask &= mask - 1) {
      const std::uint64_t k = _tzcnt_u64(mask);
      const Vector factor = _mm512_set1_ps(factors[k * Stride]);
      const Vector *terms = panel_[k].data();
#pragma GCC unroll 8
      for (Index j = 0; j < Vectors; ++j) sums[j] = _mm512_fmadd_ps(factor, terms[j], sums[j]);
    }
#pragma GCC unroll 8
    for (Index j = 0; j < Vectors; ++j) sums_[row][j] = sums[j];
  }

  FLEET_AVX512 void addRows(Index first, Index depth) {
    const Index stride = tile_.sparse.columns;
    for (Index top = 0; top < tile_.rows; top += kLanes) {
      const Index count = std::min(kLanes, tile_.rows - top);
      const float *corner = tile_.sparse.data + (tile_.row + top) * stride + first;
      std::array<std::uint64_t, kLanes> masks{};
      masks.fill(unskipped_);
      for (Index i = 0; i < count; ++i) {
#pragma GCC unroll 4
        for (Index k = 0; k < kDepth; k += kLanes)
          masks[i] |= std::uint64_t{nonZeros(loadSome(corner + i * stride + k, depth - k))} << k;
      }
      for (Index i = 0; i < count; ++i) {
        for (Index k = 0; k <= kDepth; k += kLanes)
          __builtin_prefetch(corner + (i + kLanes) * stride + k, 0, 2);
        add<1>(top + i, corner + i * stride, masks[i], first == 0);
      }
    }
  }

  FLEET_AVX512 void addColumns(Index first, Index depth) {
    const Index stride = tile_.sparse.rows;
    for (Index top = 0; top < tile_.rows; top += kLanes) {
      const Index count = std::min(kLanes, tile_.rows - top);
      const float *corner = tile_.sparse.data + first * stride + tile_.row + top;
      std::array<Vector, kDepth> block;                // NOLINT(*-member-init)
      std::array<std::uint32_t, 2 * kLanes> halves{};  // Of the masks.
      for (Index half = 0; half < 2; ++half) {
        __m512i bits = _mm512_setzero_si512();
        __m512i bit = _mm512_set1_epi32(1);
        for (Index k = half * 32; k < std::min(depth, half * 32 + 32); ++k) {
          block[k] = loadSome(corner + k * stride, count);
          __builtin_prefetch(corner + k * stride + 2 * kLanes - 1, 0, 2);
          bits = _mm512_mask_or_epi32(bits, nonZeros(block[k]), bits, bit);
          bit = _mm512_add_epi32(bit, bit);
        }
        _mm512_storeu_si512(&halves[half * kLanes], bits);
      }
      for (Index i = 0; i < count; ++i) {
        add<kLanes>(top + i, reinterpret_cast<const float *>(block.data()) + i,
                    unskipped_ | halves[i] | std::uint64_t{halves[kLanes + i]} << 32, first == 0);
      }
    }
  }

  FLEET_AVX512 void store(float *result, bool isTransposed) {
    for (Index i = 0; i < tile_.rows; i += isTransposed ? kLanes : 1) {
      for (Index j = 0; j < Vectors; ++j) {
        const Index row = tile_.row + i;
        const Index column = tile_.column + j * kLanes;
        const Index rest = tile_.columns - j * kLanes;
        if (isTransposed) {
          const Index height = tile_.sparse.rows;
          transposeBlock(reinterpret_cast<const float *>(&sums_[i][j]), kWidth, tile_.rows - i,
                         rest, result + column * height + row, height, tile_.rows - i);
        } else {
          _mm512_mask_storeu_ps(result + row * tile_.dense.columns + column, firstLanes(rest),
                                sums_[i][j]);
        }
      }
    }
  }

  Tile tile_;
  /// All the panel's rows if it has a number that is not finite, since zero times that is NaN.
  std::uint64_t unskipped_ = 0;
  alignas(64) std::array<Row, kDepth> panel_;
  alignas(64) std::array<Row, kMostRows> sums_;
};

template <Index Vectors>
void multiplyTile(const Tile &tile, float *result, bool isTransposed) {
  if constexpr (Vectors > 1) {
    if (tile.columns <= (Vectors - 1) * kLanes)
      return multiplyTile<Vectors - 1>(tile, result, isTransposed);
  }
  TileProduct<Vectors>(tile).run(result, isTransposed);
}

}  // namespace

void multiply(const Tile &tile, float *result, bool isTransposed) {
  multiplyTile<kMostColumns / kLanes>(tile, result, isTransposed);
}

}  // namespace fleet::runtime::x86::sparse
