// A block of the right operand is packed to stay in the second-level cache, and six rows of the
// left one in the first. What will be packed next is prefetched between the tiles.

#include "runtime/x86/packed_kernel.h"

#include <immintrin.h>

#include <array>

#define FLEET_AVX2 __attribute__((target("avx2,fma")))

namespace fleet::runtime::x86::packed {
namespace {

using Vector = float __attribute__((vector_size(32)));

constexpr Index kLanes = 8;

constexpr Index kTileRows = 6;
constexpr Index kGroupRows = 48;  ///< The rows of the left operand that are packed at once.
constexpr Index kBlockRows = 22 * kGroupRows, kBlockColumns = 128, kBlockDepth = 384;
/// The distance between packed rows, which keeps them out of each other's cache sets.
constexpr Index kRowStride = kBlockDepth + kLineFloats;

/// Prefetches into the second-level cache. GCC drops a loop of _mm_prefetch as having no effect.
void prefetch(const float *address) { asm volatile("prefetcht1 %a0" : : "p"(address)); }

/// Brings a part of an operand into the cache, a little at each of some calls.
class Prefetcher {
 public:
  Prefetcher(const Operand &operand, Range rows, Range columns, Index calls)
      : cursor_(operand.matrix, operand.isTransposed ? columns.begin : rows.begin),
        columns_(operand.isTransposed ? rows : columns),
        left_(operand.isTransposed ? columns.size() : rows.size()),
        total_(left_),
        calls_(calls) {}

  void operator()() {
    for (credit_ += total_; credit_ > 0 && left_ > 0; credit_ -= calls_, --left_) {
      cursor_.forEachRun(columns_, [](Index, const float *source, Index count) {
        for (Index at = 0; at < count; at += kLineFloats) prefetch(source + at);
        prefetch(source + count - 1);
      });
      cursor_.advance();
    }
  }

 private:
  Cursor cursor_;
  Range columns_;
  Index left_, total_, calls_, credit_ = 0;
};

using Lines = std::array<const float *, kLanes>;

FLEET_AVX2 void transposeSquare(const Lines &from, Index at, float *to, Index lines) {
  std::array<Vector, kLanes> v{};
#pragma GCC unroll 8
  for (Index i = 0; i < kLanes; ++i)
    v[i] = _mm256_loadu2_m128(from[i % 4 + 4] + at + i / 4 * 4, from[i % 4] + at + i / 4 * 4);
#pragma GCC unroll 2
  for (Index i = 0; i < kLanes; i += 4) {
    const Vector a = _mm256_unpacklo_ps(v[i], v[i + 1]);
    const Vector b = _mm256_unpacklo_ps(v[i + 2], v[i + 3]);
    const Vector c = _mm256_unpackhi_ps(v[i], v[i + 1]);
    const Vector d = _mm256_unpackhi_ps(v[i + 2], v[i + 3]);
    v[i] = _mm256_shuffle_ps(a, b, 0x44);
    v[i + 1] = _mm256_shuffle_ps(a, b, 0xee);
    v[i + 2] = _mm256_shuffle_ps(c, d, 0x44);
    v[i + 3] = _mm256_shuffle_ps(c, d, 0xee);
  }
#pragma GCC unroll 8
  for (Index i = 0; i < kLanes; ++i) {
    if (i < lines) _mm256_store_ps(to + i * kTileColumns, v[i]);
  }
}

struct Tile {
  const float *lhs, *rhs;
  Index depth;
  float *const *rows;  ///< The rows of the result.
  Index column, columns;
  bool accumulates;
};

template <Index Rows, bool IsInterleaved>
[[gnu::noinline]] FLEET_AVX2 void multiplyTile(const Tile &tile) {
  std::array<Vector, 2 * Rows> sums{};
#pragma GCC unroll 6
  for (Index i = 0; i < Rows; ++i) {
    _mm_prefetch(tile.rows[i] + tile.column, _MM_HINT_T0);
    _mm_prefetch(tile.rows[i] + tile.column + tile.columns - 1, _MM_HINT_T0);
  }
  const float *lhs = tile.lhs;
  const float *end = tile.rhs + tile.depth * kTileColumns;
#pragma GCC unroll 4
  for (const float *rhs = tile.rhs; rhs != end; rhs += kTileColumns) {
    const Vector low = _mm256_load_ps(rhs);
    const Vector high = _mm256_load_ps(rhs + kLanes);
#pragma GCC unroll 6
    for (Index i = 0; i < Rows; ++i) {
      const Vector factor = _mm256_set1_ps(lhs[IsInterleaved ? i : i * kRowStride]);
      sums[2 * i] = _mm256_fmadd_ps(factor, low, sums[2 * i]);
      sums[2 * i + 1] = _mm256_fmadd_ps(factor, high, sums[2 * i + 1]);
    }
    lhs += IsInterleaved ? kTileRows : 1;
  }
#pragma GCC unroll 12
  for (Index i = 0; i < 2 * Rows; ++i) {
    float *to = tile.rows[i / 2] + tile.column + i % 2 * kLanes;
    if (tile.columns == kTileColumns) {
      _mm256_storeu_ps(to, tile.accumulates ? sums[i] + _mm256_loadu_ps(to) : sums[i]);
      continue;
    }
    const __m256i mask =
        _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(tile.columns - i % 2 * kLanes)),
                           _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    _mm256_maskstore_ps(to, mask,
                        tile.accumulates ? sums[i] + _mm256_maskload_ps(to, mask) : sums[i]);
  }
}

template <bool IsInterleaved>
constexpr std::array kTileKernels = {
    multiplyTile<1, IsInterleaved>, multiplyTile<2, IsInterleaved>, multiplyTile<3, IsInterleaved>,
    multiplyTile<4, IsInterleaved>, multiplyTile<5, IsInterleaved>, multiplyTile<6, IsInterleaved>};

/// One thread's part of a product.
class Part {
 public:
  Part(const Operand &lhs, const Operand &rhs, const Windows &result, const Block &whole,
       float *memory)
      : lhs_(lhs),
        rhs_(rhs),
        result_(result),
        whole_(whole),
        down_(divideUp(whole.rows.size(), kBlockRows)),
        deep_(divideUp(whole.depth.size(), kBlockDepth)),
        across_(divideUp(whole.columns.size(), kBlockColumns)),
        spare_(memory),
        packedRhs_(spare_ + kLanes * kRowStride),
        packedLhs_(packedRhs_ + kBlockColumns * kBlockDepth) {}

  void run() {
    for (Index number = 0; number < down_ * deep_ * across_; ++number) {
      const Block block = blockAt(number);
      const Block next = blockAt(number + 1);
      if (number == 0 || deep_ * across_ > 1) packRhs(block);
      const Index tiles =
          divideUp(block.rows.size(), kTileRows) * divideUp(block.columns.size(), kTileColumns);
      Prefetcher nextRhs(rhs_, next.depth, next.columns, tiles);
      for (Index top = block.rows.begin; top < block.rows.end; top += kGroupRows)
        multiplyGroup(block, top, next, nextRhs);
    }
  }

 private:
  /// The block after the last is empty.
  [[nodiscard]] Block blockAt(Index number) const {
    if (number == down_ * deep_ * across_) return {};
    return {whole_.rows.cut(number / across_ / deep_, down_, kGroupRows),
            whole_.columns.cut(number % across_, across_, kTileColumns),
            whole_.depth.cut(number / across_ % deep_, deep_, kLineFloats)};
  }

  static Range groupAt(const Block &block, Index top) {
    return {top, std::min(top + kGroupRows, block.rows.end)};
  }

  /// The left operand is packed while it meets the first columns.
  [[nodiscard]] bool packsLhs(const Block &block) const {
    return block.columns.begin == whole_.columns.begin;
  }

  void multiplyGroup(const Block &block, Index top, const Block &next, Prefetcher &nextRhs) {
    const Range group = groupAt(block, top);
    float *packed = packedLhs_ + (across_ > 1 ? top - block.rows.begin : 0) * kRowStride;
    if (packsLhs(block)) packLhs(group, block.depth, packed);

    const bool isLast = group.end == block.rows.end;
    const Block &ahead = isLast ? next : block;
    const Range coming = groupAt(ahead, isLast ? next.rows.begin : group.end);
    Prefetcher nextLhs(lhs_, coming, packsLhs(ahead) ? ahead.depth : Range(),
                       kGroupRows / kTileRows * divideUp(block.columns.size(), kTileColumns));
    const bool prefetchesLhs = packsLhs(ahead);

    Cursor cursor(result_, top);
    std::array<float *, kTileRows> rows{};
    Tile tile{.lhs = packed,
              .depth = block.depth.size(),
              .rows = rows.data(),
              .accumulates = block.depth.begin != whole_.depth.begin};
    for (Index left = group.size(); left > 0; left -= kTileRows) {
      const Index height = std::min(left, kTileRows);
      for (Index i = 0; i < height; ++i, cursor.advance()) rows[i] = cursor.start();
      const auto kernel =
          (lhs_.isTransposed ? kTileKernels<true> : kTileKernels<false>)[height - 1];
      tile.rhs = packedRhs_;
      for (tile.column = block.columns.begin; tile.column < block.columns.end;
           tile.column += kTileColumns, tile.rhs += tile.depth * kTileColumns) {
        nextRhs();
        if (prefetchesLhs) nextLhs();
        tile.columns = std::min(kTileColumns, block.columns.end - tile.column);
        kernel(tile);
      }
      tile.lhs += kTileRows * kRowStride;
    }
  }

  /// Reads the next `count` rows, and repeats the last of them up to eight.
  Lines read(Cursor &cursor, Index count, Range columns, Index padded) const {
    Lines lines{};
    for (Index i = 0; i < kLanes; ++i) {
      lines[i] = i < count ? cursor.read(columns, padded, spare_ + i * kRowStride) : lines[i - 1];
      if (i < count) cursor.advance();
    }
    return lines;
  }

  /// Packs the left operand into rows or, if it is transposed, into [tile, depth, row].
  FLEET_AVX2 void packLhs(Range group, Range depth, float *packed) const {
    Cursor cursor(lhs_.matrix, lhs_.isTransposed ? depth.begin : group.begin);
    if (!lhs_.isTransposed) {
      for (Index i = 0; i < group.size(); ++i, cursor.advance(), packed += kRowStride) {
        const float *row = cursor.read(depth, depth.size(), packed);
        if (row != packed) std::memcpy(packed, row, depth.size() * sizeof(float));
      }
      return;
    }
    const Index padded = divideUp(group.size(), kTileRows) * kTileRows;
    for (Index k = 0; k < depth.size(); ++k, cursor.advance()) {
      const float *line = cursor.read(group, padded, spare_);
      for (Index i = 0; i < padded; i += kTileRows)
        std::memcpy(packed + i * kRowStride + k * kTileRows, line + i, kTileRows * sizeof(float));
    }
  }

  /// Packs the right operand into [tile, depth, column].
  FLEET_AVX2 void packRhs(const Block &block) const {
    const Index depth = block.depth.size();
    const Index width = block.columns.size();
    const Index padded = divideUp(width, kTileColumns) * kTileColumns;
    Cursor cursor(rhs_.matrix, rhs_.isTransposed ? block.columns.begin : block.depth.begin);
    if (rhs_.isTransposed) {
      Lines lines{};
      for (Index j = 0; j < padded; j += kLanes) {
        if (j < width)
          lines = read(cursor, width - j, block.depth, divideUp(depth, kLanes) * kLanes);
        float *to = packedRhs_ + (j - j % kTileColumns) * depth + j % kTileColumns;
        for (Index k = 0; k < depth; k += kLanes)
          transposeSquare(lines, k, to + k * kTileColumns, depth - k);
      }
      return;
    }
    for (Index k = 0; k < depth; k += kLanes) {
      const Index count = std::min(kLanes, depth - k);
      const Lines lines = read(cursor, count, block.columns, padded);
      for (Index j = 0; j < padded; j += kTileColumns) {
        float *to = packedRhs_ + j * depth + k * kTileColumns;
        for (Index i = 0; i < count; ++i, to += kTileColumns) {
          _mm256_store_ps(to, _mm256_loadu_ps(lines[i] + j));
          _mm256_store_ps(to + kLanes, _mm256_loadu_ps(lines[i] + j + kLanes));
        }
      }
    }
  }

  const Operand &lhs_, &rhs_;
  const Windows &result_;
  Block whole_;
  Index down_, deep_, across_;  ///< The numbers of blocks.
  float *spare_, *packedRhs_, *packedLhs_;
};

}  // namespace

Index scratchFloats() { return (kBlockRows + kLanes) * kRowStride + kBlockColumns * kBlockDepth; }

void multiply(const Operand &lhs, const Operand &rhs, const Windows &result, const Block &part,
              float *scratch) {
  Part(lhs, rhs, result, part, scratch).run();
}

Index costOf(const Block &part, bool isTerm) {
  constexpr Index kProductsPerPacking = 8;
  constexpr Index kPackingsPerTerm = 4;
  const Index rows = part.rows.size();
  const Index columns = divideUp(part.columns.size(), kTileColumns) * kTileColumns;
  const Index packings = rows + columns * divideUp(rows, kBlockRows);
  return part.depth.size() * (rows * columns / kProductsPerPacking + packings) +
         (isTerm ? kPackingsPerTerm * rows * columns : 0);
}

}  // namespace fleet::runtime::x86::packed
