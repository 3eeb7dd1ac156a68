#pragma once

// Fleet's own dense product of floats, for processors with AVX2 but not AVX-512, where oneDNN 2.6
// is slow. It reads its operands through windows, so a convolution needs no copy of its patches.

#include "runtime/core/binding.h"

namespace fleet::runtime {

/// A matrix with a row for each place of a window on channels-last images. The row is the window's
/// lines one after another, with zeros outside the image. Horizontal sizes are in floats.
struct Windows {
  struct Axis {
    std::int64_t size = 1;    ///< Of an image.
    std::int64_t window = 1;  ///< Of the window.
    std::int64_t places = 1;
    std::int64_t first = 0, step = 0;  ///< Where the window begins.
  };

  /// A row-major matrix.
  static Windows of(float *data, std::int64_t rows, std::int64_t columns) {
    return {data, rows, {}, {columns, columns}};
  }

  [[nodiscard]] std::int64_t rows() const { return images * down.places * across.places; }
  [[nodiscard]] std::int64_t columns() const { return down.window * across.window; }

  float *data;
  std::int64_t images;
  Axis down, across;
};

class PackedProduct {
 public:
  struct Operand {
    Windows matrix;
    bool isTransposed = false;
  };

  /// Whether this processor is one for it.
  [[nodiscard]] static bool isPreferred();

  /// Each window of `result` must be one line, within its image. No size may be zero.
  PackedProduct(const Operand &lhs, const Operand &rhs, const Windows &result, ThreadTeam &team);

  [[nodiscard]] std::size_t scratchBytes() const;
  /// The result depends on the number of threads, and not on their timing.
  void run(std::byte *scratch) const;

  Operand lhs, rhs;
  Windows result;

 private:
  void addTerms(const float *terms, std::int64_t part) const;

  ThreadTeam *team_;
  std::int64_t depth_;
  /// Into how many parts the threads cut the rows, the columns and the sum.
  std::int64_t down_ = 1, across_ = 1, deep_ = 1;
};

}  // namespace fleet::runtime
