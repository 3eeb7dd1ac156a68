// Direct convolution on channels-last images. In that layout, the columns of a window and their
// channels are one contiguous run of a row: its "span". The convolution and both its gradients are
// then small matrix products over spans, and share one register-tiled inner loop.

#include "passes/codegen/cpu_builder.h"
#include "passes/codegen/kernel_table.h"

namespace fleet::passes {

#define GEN_PASS_DEF_GENERATECONVOLUTIONS
#include "passes/passes.h.inc"

namespace {

using Values = CpuBuilder::Values;

// AVX2: 16 registers of 8 floats, of which 12 hold sums.
constexpr int64_t kLanes = 8;
constexpr int64_t kSumRegisters = 12;
// In floats.
constexpr int64_t kFirstLevelCache = 6 << 10;
constexpr int64_t kSecondLevelCache = 96 << 10;

struct Geometry {
  Geometry(WindowAttr window, RankedTensorType images, RankedTensorType filter)
      : height(images.getDimSize(1)),
        width(images.getDimSize(2)),
        channels(images.getDimSize(3)),
        outputs(filter.getDimSize(0)),
        outHeight(window.getOutputSize(0, height)),
        outWidth(window.getOutputSize(1, width)),
        windowRows(window.getSize()[0]),
        rowStride(window.getStrides()[0]),
        rowPadding(window.getPadding()[0]),
        span(window.getSize()[1] * channels),
        spanStride(window.getStrides()[1] * channels),
        margin(window.getPadding()[1] * channels),
        paddedRow(width * channels + 2 * margin) {}

  int64_t filterSize() const { return windowRows * span * outputs; }

  int64_t height, width, channels, outputs, outHeight, outWidth;
  int64_t windowRows, rowStride, rowPadding;
  int64_t span, spanStride, margin, paddedRow;  ///< In floats.
};

/// An array seen through the loops of a product. `stride` is along the result's rows.
struct View {
  Value base, offset;
  int64_t stride = 0, outerStride = 0, innerStride = 0;
};

/// result[i][j] (+)= the sum, over `outer` and `inner`, of scalars[i] * vectors[j].
struct Product {
  int64_t rows, columns;
  Value outerBegin, outerEnd;
  int64_t inner;
  View scalars, vectors, result;
  bool accumulates;
};

/// `count` tiles of `size`, from `begin`.
struct Run {
  int64_t begin, size, count;
};

/// Cuts `total` into the fewest tiles of at most `largest` units, as even as they can be.
SmallVector<Run, 3> cutEvenly(int64_t total, int64_t unit, int64_t largest) {
  const int64_t units = llvm::divideCeilSigned(total, unit);
  const int64_t tiles = llvm::divideCeilSigned(units, largest);
  SmallVector<Run, 3> runs;
  for (int64_t tile = 0, begin = 0; tile < tiles; ++tile) {
    const int64_t size =
        std::min((units / tiles + (tile < units % tiles ? 1 : 0)) * unit, total - begin);
    if (runs.empty() || runs.back().size != size) runs.push_back({begin, size, 0});
    ++runs.back().count;
    begin += size;
  }
  return runs;
}

class ConvolutionKernel {
 public:
  ConvolutionKernel(mlir::MLIRContext *context, const Geometry &geometry)
      : b_(context, "kernel"),
        g_(geometry),
        first_(b_.buffer(0)),
        second_(b_.buffer(1)),
        result_(b_.buffer(2)) {}

  /// images, filter [window row, span, output] -> outputs
  Operation *forward() {
    forEachImage([&](Value sample, const View &image) {
      b_.forEach(0, g_.outHeight, 1, [&](Value row) {
        const Value top = b_.add(b_.mul(row, g_.rowStride), -g_.rowPadding);
        const Value above = b_.mul(top, -1);
        multiply({.rows = g_.outWidth,
                  .columns = g_.outputs,
                  .outerBegin = b_.clamp(above, 0, g_.windowRows),
                  .outerEnd = b_.clamp(b_.add(above, g_.height), 0, g_.windowRows),
                  .inner = g_.span,
                  .scalars = {image.base, b_.add(image.offset, b_.mul(top, g_.paddedRow)),
                              g_.spanStride, g_.paddedRow, 1},
                  .vectors = {second_, b_.integer(0), 0, g_.span * g_.outputs, g_.outputs},
                  .result = {result_, outputRow(sample, row), g_.outputs},
                  .accumulates = false});
      });
    });
    return b_.function();
  }

  /// output gradients, filter [window row, output, span] -> image gradients
  Operation *gradInput() {
    const Value sums = allocate(g_.paddedRow);
    const int64_t filterRow = g_.outputs * g_.span;
    b_.forEach(b_.begin(), b_.end(), 1, [&](Value sample) {
      b_.forEach(0, g_.height, 1, [&](Value row) {
        const Value padded = b_.add(row, g_.rowPadding);
        fillZeros(sums, g_.paddedRow);
        multiply(
            {.rows = g_.outWidth,
             .columns = g_.span,
             .outerBegin = firstOutputRowFrom(b_.add(padded, 1 - g_.windowRows)),
             .outerEnd = firstOutputRowFrom(b_.add(padded, 1)),
             .inner = g_.outputs,
             .scalars = {first_, outputRow(sample, b_.integer(0)), g_.outputs,
                         g_.outWidth * g_.outputs, 1},
             .vectors = {second_, b_.mul(padded, filterRow), 0, -g_.rowStride * filterRow, g_.span},
             .result = {sums, b_.integer(0), g_.spanStride},
             .accumulates = true});
        copyRow({sums, b_.integer(g_.margin)}, {result_, imageRow(sample, row)});
      });
    });
    return b_.function();
  }

  /// images, output gradients -> filter gradient [window row, span, output], added to
  Operation *gradFilter() {
    const int64_t gradientRow = g_.outWidth * g_.outputs;
    const int64_t fitting = kFirstLevelCache / (gradientRow + g_.rowStride * g_.paddedRow);
    const int64_t band = cutEvenly(g_.outHeight, 1, std::max<int64_t>(fitting, 1)).front().size;
    forEachImage([&](Value sample, const View &image) {
      b_.forEach(0, g_.outHeight, band, [&](Value bandTop) {
        b_.forEach(0, g_.windowRows, 1, [&](Value windowRow) {
          const Value shift = b_.add(windowRow, -g_.rowPadding);
          const Value above = b_.mul(shift, -1);
          multiply(
              {.rows = g_.span,
               .columns = g_.outputs,
               .outerBegin = b_.make<arith::MaxSIOp>(bandTop, firstOutputRowFrom(above)),
               .outerEnd = b_.make<arith::MinSIOp>(b_.add(bandTop, band),
                                                   firstOutputRowFrom(b_.add(above, g_.height))),
               .inner = g_.outWidth,
               .scalars = {image.base, b_.add(image.offset, b_.mul(shift, g_.paddedRow)), 1,
                           g_.rowStride * g_.paddedRow, g_.spanStride},
               .vectors = {second_, outputRow(sample, b_.integer(0)), 0, gradientRow, g_.outputs},
               .result = {result_, b_.mul(windowRow, g_.span * g_.outputs), g_.outputs},
               .accumulates = true});
        });
      });
    });
    return b_.function();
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

  Value allocate(int64_t floats) {
    return b_.make<LLVM::AllocaOp>(first_.getType(), b_.getF32Type(), b_.integer(floats), 64);
  }

  void forEachVector(int64_t floats, llvm::function_ref<void(Value, Type)> body) {
    const int64_t whole = floats - floats % (4 * kLanes);
    for (const Run run :
         {Run{0, 4 * kLanes, whole / (4 * kLanes)}, Run{whole, floats - whole, 1}}) {
      forEachTile(run,
                  [&](Value at) { body(at, CpuBuilder::vectorOf(b_.getF32Type(), run.size)); });
    }
  }

  void forEachTile(const Run &run, llvm::function_ref<void(Value)> body) {
    b_.forEach(run.begin, run.begin + run.size * run.count, run.size, body);
  }

  void fillZeros(Value base, int64_t floats) {
    forEachVector(floats, [&](Value at, Type type) { b_.store(b_.number(0, type), base, at); });
  }

  void copyRow(const View &from, const View &to) {
    forEachVector(g_.width * g_.channels, [&](Value at, Type type) {
      const Value values = b_.load(from.base, b_.add(from.offset, at), type);
      b_.store(values, to.base, b_.add(to.offset, at));
    });
  }

  /// Gives `body` each image of the range, with zeros at both ends of its rows. Padding above and
  /// below is skipped by the loops instead.
  void forEachImage(llvm::function_ref<void(Value, const View &)> body) {
    const Value padded = g_.margin > 0 ? allocate(g_.height * g_.paddedRow) : Value();
    if (padded) fillZeros(padded, g_.height * g_.paddedRow);
    b_.forEach(b_.begin(), b_.end(), 1, [&](Value sample) {
      if (!padded) return body(sample, {first_, imageRow(sample, b_.integer(0))});
      b_.forEach(0, g_.height, 1, [&](Value row) {
        copyRow({first_, imageRow(sample, row)},
                {padded, b_.add(b_.mul(row, g_.paddedRow), g_.margin)});
      });
      body(sample, {padded, b_.integer(0)});
    });
  }

  void multiply(const Product &p) {
    for (const Run &columns : cutEvenly(p.columns, kLanes, 3)) {
      const int64_t registers = llvm::divideCeilSigned(columns.size, kLanes);
      forEachTile(columns, [&](Value column) {
        for (const Run &rows : cutEvenly(p.rows, 1, kSumRegisters / registers)) {
          forEachTile(rows,
                      [&](Value row) { multiplyTile(p, row, rows.size, column, columns.size); });
        }
      });
    }
  }

  void multiplyTile(const Product &p, Value row, int64_t rows, Value column, int64_t columns) {
    const Type type = CpuBuilder::vectorOf(b_.getF32Type(), columns);
    const Value scalars = b_.add(p.scalars.offset, b_.mul(row, p.scalars.stride));
    const Value vectors = b_.add(p.vectors.offset, column);
    const auto accumulate = [&](Value outer, Value inner, Values sums) {
      const auto offset = [&](Value start, const View &view) {
        const Value outerPart = b_.add(start, b_.mul(outer, view.outerStride));
        return b_.add(outerPart, b_.mul(inner, view.innerStride));
      };
      const Value vector = b_.load(p.vectors.base, offset(vectors, p.vectors), type);
      const Value first = offset(scalars, p.scalars);
      for (int64_t i = 0; i < rows; ++i) {
        const Value scalar =
            b_.load(p.scalars.base, b_.add(first, i * p.scalars.stride), b_.getF32Type());
        sums[i] = b_.make<LLVM::FMulAddOp>(b_.splat(scalar, columns), vector, sums[i]);
      }
      return sums;
    };
    const Value zero = b_.integer(0);
    const Value innerEnd = b_.integer(p.inner);
    const Values sums =
        b_.loop(p.outerBegin, p.outerEnd, 1, Values(rows, b_.number(0, type)),
                [&](Value outer, ValueRange before) {
                  return b_.loop(zero, innerEnd, 1, before, [&](Value inner, ValueRange carried) {
                    return accumulate(outer, inner, carried);
                  });
                });
    const Value corner = b_.add(b_.add(p.result.offset, column), b_.mul(row, p.result.stride));
    for (int64_t i = 0; i < rows; ++i) {
      const Value at = b_.add(corner, i * p.result.stride);
      const Value sum = p.accumulates
                            ? b_.combine(Reduction::Sum, b_.load(p.result.base, at, type), sums[i])
                            : sums[i];
      b_.store(sum, p.result.base, at);
    }
  }

  CpuBuilder b_;
  Geometry g_;
  Value first_, second_, result_;
};

void replaceWithLaunch(Operation *op, KernelTable &table) {
  const auto window = op->getAttrOfType<WindowAttr>("window");
  const Value first = op->getOperand(0);
  const Value second = op->getOperand(1);
  const Value result = op->getResult(0);
  const RankedTensorType filter = typeOf(isa<Conv2dGradFilterOp>(op) ? result : second);
  const Geometry g(window, typeOf(isa<Conv2dGradInputOp>(op) ? result : first), filter);
  if (!window.getChannelsLast() || window.getDilations().asArrayRef() != ArrayRef<int64_t>{1, 1} ||
      std::max(g.filterSize(), g.height * g.paddedRow) > kSecondLevelCache) {
    return;
  }

  Builder b(op);
  const Extent samples = shapeOf(first)[0];
  const Extent work = samples * (g.outHeight * g.outWidth * g.filterSize() / kLanes + 1);
  const auto launch = [&](Operation *function, Value operand, Type type, Attribute store) {
    return b.apply<LaunchOp>(type, table.add(function, op->getName().stripDialect()),
                             ValueRange{first, operand}, b.getArrayAttr({}), samples.str(),
                             work.str(), b.getArrayAttr(store));
  };
  ConvolutionKernel kernel(op->getContext(), g);
  const Attribute fresh = b.getArrayAttr({});
  Value replacement;
  if (isa<Conv2dOp>(op)) {
    replacement =
        launch(kernel.forward(), b.transpose(second, {2, 3, 1, 0}), result.getType(), fresh);
  } else if (isa<Conv2dGradInputOp>(op)) {
    replacement =
        launch(kernel.gradInput(), b.transpose(second, {2, 0, 3, 1}), result.getType(), fresh);
  } else {
    const Type packed = tensorType({g.windowRows, filter.getDimSize(3), g.channels, g.outputs},
                                   filter.getElementType());
    replacement = b.transpose(launch(kernel.gradFilter(), second, packed, b.getStringAttr("sum")),
                              {3, 2, 0, 1});
  }
  op->replaceAllUsesWith(ValueRange(replacement));
  op->erase();
}

struct GenerateConvolutions : impl::GenerateConvolutionsBase<GenerateConvolutions> {
  void runOnOperation() override {
    KernelTable table(getOperation());
    getOperation().walk([&](Operation *op) {
      if (isa<Conv2dOp, Conv2dGradInputOp, Conv2dGradFilterOp>(op)) replaceWithLaunch(op, table);
    });
  }
};

}  // namespace
}  // namespace fleet::passes
