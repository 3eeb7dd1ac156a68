#include "passes/codegen/pooling.h"

namespace fleet::passes {
namespace {

/// A place along one axis that a pixel depends on.
struct Tap {
  Value position;  ///< Always inside the tensor.
  Value valid;     ///< False if the true position is outside.
  Value offset;    ///< Within the window.
};

/// The geometry of a pooling along the height or the width.
struct Axis {
  Axis(WindowAttr window, unsigned axis, RankedTensorType images, SizeLoader sizeOf)
      : size(window.getSize()[axis]),
        stride(window.getStrides()[axis]),
        padding(window.getPadding()[axis]),
        inputs(shapeOf(images)[window.getSpatialDim(axis)]),
        outputs(window.getOutputExtent(axis, inputs)),
        inputCount(sizeOf(inputs)),
        outputCount(sizeOf(outputs)) {}

  /// The inputs in window `output`.
  SmallVector<Tap> inputsOf(ScalarBuilder &b, Value output) const {
    SmallVector<Tap> taps;
    for (int64_t offset = 0; offset < size; ++offset) {
      const Value input = b.add(b.mul(output, stride), offset - padding);
      if (offset >= padding && (inputs - (outputs - 1) * stride).isAtLeast(offset - padding + 1)) {
        taps.push_back({input, b.number(1, b.getI1Type()), b.integer(offset)});
      } else {
        taps.push_back({b.clamp(input, 0, b.add(inputCount, -1)), b.isBelow(input, inputCount),
                        b.integer(offset)});
      }
    }
    return taps;
  }

  /// The windows that contain `input`.
  SmallVector<Tap> windowsOf(ScalarBuilder &b, Value input) const {
    const bool tiles = size == stride && (outputs * stride - inputs).isAtLeast(padding);
    const Value padded = b.add(input, padding);
    SmallVector<Tap> taps;
    for (int64_t back = 0; back * stride < size; ++back) {
      const Value output = b.add(b.div(padded, stride), -back);
      const Value offset = b.add(padded, b.mul(output, -stride));
      if (tiles) return {{output, b.number(1, b.getI1Type()), offset}};
      const Value exists = b.isBelow(output, outputCount);
      taps.push_back({b.clamp(output, 0, b.add(outputCount, -1)),
                      b.both(exists, b.isBelow(offset, size)), offset});
    }
    return taps;
  }

  /// How many places of window `output` count toward its mean.
  Value count(ScalarBuilder &b, Value output, bool inclusive) const {
    const int64_t margin = inclusive ? padding : 0;
    const Value begin = b.add(b.mul(output, stride), -padding);
    const Value limit = b.add(inputCount, margin);
    const Value end = b.clamp(b.add(begin, size), -margin, limit);
    return b.add(end, b.mul(b.clamp(begin, -margin, limit), -1));
  }

  int64_t size, stride, padding;
  Extent inputs, outputs;
  Value inputCount, outputCount;
};

}  // namespace

SmallVector<Value, 2> emitPooling(ScalarBuilder &b, Operation *op, Value row, Value column,
                                  PixelLoader load, SizeLoader sizeOf) {
  const bool forward = isa<MaxPoolOp, AvgPoolOp>(op);
  const auto window = op->getAttrOfType<WindowAttr>("window");
  const RankedTensorType images = typeOf(forward ? op->getOperand(0) : op->getResult(0));
  const Axis height(window, 0, images, sizeOf);
  const Axis width(window, 1, images, sizeOf);
  const Type real = b.getF32Type();
  const auto divideByCount = [&](Value value, Value outputRow, Value outputColumn) -> Value {
    const bool inclusive = op->hasAttr("inclusive");
    const Value rows = height.count(b, outputRow, inclusive);
    const Value count = b.mul(rows, width.count(b, outputColumn, inclusive));
    return b.make<arith::DivFOp>(value, b.make<arith::SIToFPOp>(real, count));
  };

  const Value nothing = b.identity(isa<MaxPoolOp>(op) ? Reduction::Max : Reduction::Sum, real);
  const SmallVector<Tap> rows = forward ? height.inputsOf(b, row) : height.windowsOf(b, row);
  const SmallVector<Tap> columns = forward ? width.inputsOf(b, column) : width.windowsOf(b, column);
  const int64_t taps = std::ssize(rows) * std::ssize(columns);
  const auto positionOf = [&](int64_t tap) {
    const Value offset = b.mul(rows[tap / columns.size()].offset, width.size);
    return b.createOrFold<arith::TruncIOp>(b.getI32Type(),
                                           b.add(offset, columns[tap % columns.size()].offset));
  };
  const auto termOf = [&](int64_t tap) {
    const Tap &y = rows[tap / columns.size()];
    const Tap &x = columns[tap % columns.size()];
    Value value = load(op->getOperand(0), y.position, x.position);
    Value valid = b.both(y.valid, x.valid);
    if (auto gradient = dyn_cast<MaxPoolGradOp>(op)) {
      const Value chosen = load(gradient.getPositions(), y.position, x.position);
      valid =
          b.both(valid, b.make<arith::CmpIOp>(arith::CmpIPredicate::eq, chosen, positionOf(tap)));
    } else if (isa<AvgPoolGradOp>(op)) {
      value = divideByCount(value, y.position, x.position);
    }
    return b.select(valid, value, nothing);
  };
  if (!isa<MaxPoolOp>(op)) {
    const Value sum = b.combinePairwise(Reduction::Sum, taps, termOf);
    return {isa<AvgPoolOp>(op) ? divideByCount(sum, row, column) : sum};
  }

  Value result = termOf(0);
  Value best = positionOf(0);
  for (int64_t tap = 1; tap < taps; ++tap) {
    const Value value = termOf(tap);
    const Value larger = b.make<arith::CmpFOp>(arith::CmpFPredicate::OGT, value, result);
    const Value isNan = b.make<arith::CmpFOp>(arith::CmpFPredicate::UNO, value, value);
    const Value wins = b.make<arith::OrIOp>(larger, isNan);
    result = b.select(wins, value, result);
    best = b.select(wins, positionOf(tap), best);
  }
  return {result, best};
}

}  // namespace fleet::passes
