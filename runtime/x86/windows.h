#pragma once

// How the packed product sees its operands. A convolution therefore needs no copy of its patches.

#include <algorithm>
#include <cstring>

#include "runtime/base/divide_up.h"

namespace fleet::runtime::x86::packed {

using Index = std::int64_t;

/// A matrix with a row for each place of a window on channels-last images. The row is the window's
/// lines one after another, with zeros outside the image. Horizontal sizes are in floats.
struct Windows {
  struct Axis {
    Index size = 1;    ///< Of an image.
    Index window = 1;  ///< Of the window.
    Index places = 1;
    Index first = 0, step = 0;  ///< Where the window begins.
  };

  /// A row-major matrix.
  static Windows of(float *data, Index rows, Index columns) {
    return {data, rows, {}, {columns, columns}};
  }

  [[nodiscard]] Index rows() const { return images * down.places * across.places; }
  [[nodiscard]] Index columns() const { return down.window * across.window; }

  float *data;
  Index images;
  Axis down, across;
};

struct Range {
  Index begin = 0, end = 0;

  [[nodiscard]] Index size() const { return end - begin; }
  /// Part `part` of `parts` that are whole units, and as even as they can be.
  [[nodiscard]] Range cut(Index part, Index parts, Index unit) const {
    const Index units = divideUp(size(), unit);
    return {std::min(end, begin + units * part / parts * unit),
            std::min(end, begin + units * (part + 1) / parts * unit)};
  }
};

/// Steps through the rows of a matrix.
class Cursor {
 public:
  Cursor(const Windows &matrix, Index row)
      : m_(&matrix),
        image_(row / (matrix.down.places * matrix.across.places)),
        y_(row / matrix.across.places % matrix.down.places),
        x_(row % matrix.across.places) {}

  void advance() {
    if (++x_ < m_->across.places) return;
    x_ = 0;
    if (++y_ < m_->down.places) return;
    y_ = 0;
    ++image_;
  }

  [[nodiscard]] float *start() const { return lineAt(top()) + left(); }

  /// Calls `visit(place among the columns, source, count)` for each run that is in the image.
  template <typename Visit>
  void forEachRun(Range columns, Visit visit) const {
    const Index span = m_->across.window;
    for (Index line = columns.begin < span ? 0 : columns.begin / span; line * span < columns.end;
         ++line) {
      const Index shift = left() - line * span;
      const Index begin = std::max({columns.begin, line * span, -shift});
      const Index end = std::min({columns.end, (line + 1) * span, m_->across.size - shift});
      if (begin < end && top() + line >= 0 && top() + line < m_->down.size)
        visit(begin - columns.begin, lineAt(top() + line) + shift + begin, end - begin);
    }
  }

  /// Some columns of the row, and zeros up to `padded`: where they lie, or else put into `spare`.
  const float *read(Range columns, Index padded, float *spare) const {
    const float *whole = nullptr;
    Index done = 0;
    forEachRun(columns, [&](Index place, const float *source, Index count) {
      if (count == padded) {
        whole = source;
        return;
      }
      std::fill(spare + done, spare + place, 0.0F);
      std::memcpy(spare + place, source, count * sizeof(float));
      done = place + count;
    });
    if (whole != nullptr) return whole;
    std::fill(spare + done, spare + padded, 0.0F);
    return spare;
  }

 private:
  [[nodiscard]] Index top() const { return m_->down.first + y_ * m_->down.step; }
  [[nodiscard]] Index left() const { return m_->across.first + x_ * m_->across.step; }
  [[nodiscard]] float *lineAt(Index y) const {
    return m_->data + (image_ * m_->down.size + y) * m_->across.size;
  }

  const Windows *m_;
  Index image_, y_, x_;
};

}  // namespace fleet::runtime::x86::packed
