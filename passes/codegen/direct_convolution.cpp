// Direct convolution. On channels-last images, the columns of a window and their channels are one
// contiguous run of a row: its "span". The convolution and both its gradients are then small
// matrix products over spans.

#include "passes/codegen/convolution.h"

namespace fleet::passes::direct {
namespace {

// In floats.
constexpr int64_t kFirstLevelCache = 6 << 10;
constexpr int64_t kSecondLevelCache = 96 << 10;

/// Lengths along a row, in floats or in pairs of half floats.
struct Spans : Geometry {
  explicit Spans(const Geometry &geometry) : Geometry(geometry) {}

  int64_t span = windowColumns * channels;
  int64_t spanStride = columnStride * channels;
  int64_t margin = columnPadding * channels;
  int64_t paddedRow = width * channels + 2 * margin;
};

class Kernel {
 public:
  Kernel(TileBuilder &b, const Geometry &geometry)
      : b_(b),
        g_(geometry),
        pairs_(geometry.element.isBF16()),
        first_(b.buffer(0)),
        second_(b.buffer(1)),
        result_(b.buffer(2)) {}

  void forward() {
    forEachImage([&](Value sample, const View &image) {
      b_.forEach(0, g_.outHeight, 1, [&](Value row) {
        const Value top = b_.add(b_.mul(row, g_.rowStride), -g_.rowPadding);
        const Value above = b_.mul(top, -1);
        b_.multiply({.rows = g_.outWidth,
                     .columns = g_.outputs,
                     .outerBegin = b_.clamp(above, 0, g_.windowRows),
                     .outerEnd = b_.clamp(b_.add(above, g_.height), 0, g_.windowRows),
                     .inner = g_.span,
                     .scalars = {image.base, b_.add(image.offset, b_.mul(top, g_.paddedRow)),
                                 g_.spanStride, g_.paddedRow, 1},
                     .vectors = {second_, b_.integer(0), 0, g_.span * g_.outputs, g_.outputs},
                     .result = {result_, outputRow(sample, row), g_.outputs},
                     .accumulates = false,
                     .pairs = pairs_,
                     .resultElement = g_.element});
      });
    });
  }

  void gradInput() {
    const Value sums = b_.allocate(g_.paddedRow);
    const int64_t filterRow = g_.outputs * g_.span;
    b_.forEach(b_.begin(), b_.end(), 1, [&](Value sample) {
      b_.forEach(0, g_.height, 1, [&](Value row) {
        const Value padded = b_.add(row, g_.rowPadding);
        b_.fillZeros(sums, b_.integer(0), g_.paddedRow);
        b_.multiply(
            {.rows = g_.outWidth,
             .columns = g_.span,
             .outerBegin = firstOutputRowFrom(b_.add(padded, 1 - g_.windowRows)),
             .outerEnd = firstOutputRowFrom(b_.add(padded, 1)),
             .inner = g_.outputs,
             .scalars = {first_, outputRow(sample, b_.integer(0)), g_.outputs,
                         g_.outWidth * g_.outputs, 1},
             .vectors = {second_, b_.mul(padded, filterRow), 0, -g_.rowStride * filterRow, g_.span},
             .result = {sums, b_.integer(0), g_.spanStride},
             .accumulates = true,
             .pairs = pairs_});
        copyRow({sums, b_.integer(g_.margin)}, {result_, imageRow(sample, row)}, g_.element);
      });
    });
  }

  void gradFilter() {
    const int64_t gradientRow = g_.outWidth * g_.outputs;
    const int64_t fitting = kFirstLevelCache / (gradientRow + g_.rowStride * g_.paddedRow);
    const int64_t band = cutEvenly(g_.outHeight, 1, std::max<int64_t>(fitting, 1)).front().size;
    const auto addImage = [&](const View &image, const View &gradient) {
      b_.forEach(0, g_.outHeight, band, [&](Value bandTop) {
        b_.forEach(0, g_.windowRows, 1, [&](Value windowRow) {
          const Value shift = b_.add(windowRow, -g_.rowPadding);
          const Value above = b_.mul(shift, -1);
          b_.multiply({.rows = g_.span,
                       .columns = g_.outputs,
                       .outerBegin = b_.make<arith::MaxSIOp>(bandTop, firstOutputRowFrom(above)),
                       .outerEnd = b_.make<arith::MinSIOp>(
                           b_.add(bandTop, band), firstOutputRowFrom(b_.add(above, g_.height))),
                       .inner = g_.outWidth,
                       .scalars = {image.base, b_.add(image.offset, b_.mul(shift, g_.paddedRow)), 1,
                                   g_.rowStride * g_.paddedRow, g_.spanStride},
                       .vectors = {gradient.base, gradient.offset, 0, gradientRow, g_.outputs},
                       .result = {result_, b_.mul(windowRow, g_.span * g_.outputs), g_.outputs},
                       .accumulates = true,
                       .pairs = pairs_});
        });
      });
    };
    if (pairs_) return forEachTwoImages(addImage);
    forEachImage([&](Value sample, const View &image) {
      addImage(image, {second_, outputRow(sample, b_.integer(0))});
    });
  }

 private:
  Value imageRow(Value sample, Value row) {
    return b_.mul(b_.add(b_.mul(sample, g_.height), row), g_.width * g_.channels);
  }

  Value outputRow(Value sample, Value row) {
    return b_.mul(b_.add(b_.mul(sample, g_.outHeight), row), g_.outWidth * g_.outputs);
  }

  /// The first output row r with r * stride >= `least`, or the number of rows.
  Value firstOutputRowFrom(Value least) {
    const Value bounded = b_.clamp(least, 0, g_.outHeight * g_.rowStride);
    return b_.div(b_.add(bounded, g_.rowStride - 1), g_.rowStride);
  }

  void copyRow(const View &from, const View &to, Type element) {
    b_.forEachVector(g_.width * g_.channels, [&](Value at, Type type) {
      const Value values = b_.load(from.base, b_.add(from.offset, at), type);
      b_.store(b_.convert(values, element), to.base, b_.add(to.offset, at));
    });
  }

  /// Gives `body` each image of the range, with zeros at both ends of its rows. Padding above and
  /// below is skipped by the loops instead.
  void forEachImage(llvm::function_ref<void(Value, const View &)> body) {
    const Value padded = g_.margin > 0 ? b_.allocate(g_.height * g_.paddedRow) : Value();
    if (padded) b_.fillZeros(padded, b_.integer(0), g_.height * g_.paddedRow);
    b_.forEach(b_.begin(), b_.end(), 1, [&](Value sample) {
      if (!padded) return body(sample, {first_, imageRow(sample, b_.integer(0))});
      b_.forEach(0, g_.height, 1, [&](Value row) {
        copyRow({first_, imageRow(sample, row)},
                {padded, b_.add(b_.mul(row, g_.paddedRow), g_.margin)}, b_.getF32Type());
      });
      body(sample, {padded, b_.integer(0)});
    });
  }

  /// Gives `body` a padded image and its gradient, whose pairs hold two samples of the range.
  void forEachTwoImages(llvm::function_ref<void(const View &, const View &)> body) {
    const int64_t gradientSize = g_.outHeight * g_.outWidth * g_.outputs;
    const Value zero = b_.integer(0);
    const Value padded = b_.allocate(g_.height * g_.paddedRow);
    const Value gradient = b_.allocate(gradientSize);
    b_.fillZeros(padded, zero, g_.height * g_.paddedRow);
    b_.forEach(b_.begin(), b_.end(), 2, [&](Value sample) {
      const Value next = b_.add(sample, 1);
      const Value exists = b_.make<arith::CmpIOp>(arith::CmpIPredicate::slt, next, b_.end());
      const Value other = b_.select(exists, next, sample);
      const auto zip = [&](Value from, Value first, Value second, const View &to, int64_t count) {
        b_.forEachVector(count, [&](Value at, Type floats) {
          auto lanes = cast<mlir::VectorType>(floats);
          const Type words = lanes.clone(b_.getI32Type());
          const auto read = [&](Value start) -> Value {
            return b_.make<arith::ExtUIOp>(
                words, b_.load(from, b_.add(start, at), lanes.clone(b_.getI16Type())));
          };
          const Value upper = b_.make<arith::ShLIOp>(read(second), b_.number(16, words));
          b_.store(b_.make<arith::OrIOp>(read(first), b_.keepIf(exists, upper)), to.base,
                   b_.add(to.offset, at));
        });
      };
      b_.forEach(0, g_.height, 1, [&](Value row) {
        zip(first_, imageRow(sample, row), imageRow(other, row),
            {padded, b_.add(b_.mul(row, g_.paddedRow), g_.margin)}, g_.width * g_.channels);
      });
      zip(second_, outputRow(sample, zero), outputRow(other, zero), {gradient, zero}, gradientSize);
      body({padded, zero}, {gradient, zero});
    });
  }

  TileBuilder &b_;
  Spans g_;
  bool pairs_;
  Value first_, second_, result_;
};

}  // namespace

bool covers(const Geometry &g) {
  return std::max(g.filterSize(), g.height * Spans(g).paddedRow) <= kSecondLevelCache;
}

bool multipliesPairs(const Geometry &g, const Registers &registers) {
  return covers(g) && g.element.isBF16() && registers.multipliesPairs &&
         g.channels % registers.lanes == 0 && g.outputs % registers.lanes == 0 &&
         g.outHeight * g.outWidth * g.outputs <= kSecondLevelCache;
}

void forward(TileBuilder &b, const Geometry &g) {
  Geometry words = g;
  if (g.element.isBF16()) words.channels /= 2;
  Kernel(b, words).forward();
}

void gradInput(TileBuilder &b, const Geometry &g) {
  Geometry words = g;
  if (g.element.isBF16()) words.outputs /= 2;
  Kernel(b, words).gradInput();
}

void gradFilter(TileBuilder &b, const Geometry &g) { Kernel(b, g).gradFilter(); }

}  // namespace fleet::passes::direct
