#include "passes/codegen/turned_tiles.h"

namespace fleet::passes {
namespace {

/// The side of a tile of floats is a cache line, so each line is read or written once.
constexpr int64_t kTileSide = 16;
/// The side of the squares that are turned in registers.
constexpr int64_t kSquareSide = 8;

/// The loop along the rows of an operand.
unsigned fastestLoop(mlir::AffineMap map) { return map.getDimPosition(map.getNumResults() - 1); }

/// Exchanges the two blocks off the diagonal, within ever larger blocks.
void turnSquare(CpuBuilder &b, CpuBuilder::Values &rows) {
  for (int64_t half = 1; half < kSquareSide; half *= 2) {
    SmallVector<int64_t> upper;
    SmallVector<int64_t> lower;
    for (int64_t lane = 0; lane < kSquareSide; ++lane) {
      const bool isRight = (lane & half) != 0;
      upper.push_back(isRight ? kSquareSide + lane - half : lane);
      lower.push_back(isRight ? kSquareSide + lane : lane + half);
    }
    for (int64_t row = 0; row < kSquareSide; ++row) {
      if ((row & half) != 0) continue;
      const Value first = rows[row];
      rows[row] = b.make<vector::ShuffleOp>(first, rows[row + half], upper);
      rows[row + half] = b.make<vector::ShuffleOp>(first, rows[row + half], lower);
    }
  }
}

class TileNest {
 public:
  TileNest(CpuBuilder &b, const BoundKernel &kernel)
      : b_(b), kernel_(kernel), indices_(kernel.bounds.size()), last_(indices_.size() - 1) {
    for (mlir::OpOperand *input : kernel.generic.getDpsInputOperands()) {
      const mlir::AffineMap map = kernel.generic.getMatchingIndexingMap(input);
      if (!kernel.generic.payloadUsesValueFromOperand(input) || !map.isFunctionOfDim(last_) ||
          fastestLoop(map) == last_ || mlir::getElementTypeOrSelf(input->get()).isInteger(1) ||
          (!turned_.empty() && fastestLoop(map) != along_))
        continue;
      along_ = fastestLoop(map);
      turned_.push_back({input});
    }
  }

  bool fits() const {
    const auto holdsTile = [&](unsigned loop) {
      return mlir::getConstantIntValue(kernel_.bounds[loop]).value_or(kTileSide) >= kTileSide;
    };
    return !turned_.empty() && holdsTile(along_) && holdsTile(last_);
  }

  void emit() {
    for (Turned &input : turned_) {
      input.tile = b_.make<LLVM::AllocaOp>(b_.getType<LLVM::LLVMPointerType>(), input.element(),
                                           b_.integer(kTileSide * kTileSide), /*alignment=*/64);
    }
    emitFrom(0);
  }

 private:
  struct Turned {
    mlir::OpOperand *operand;
    Value tile;

    Type element() const { return mlir::getElementTypeOrSelf(operand->get()); }
  };

  Value beginOf(unsigned loop) { return loop == 0 ? b_.begin() : b_.integer(0); }
  Value endOf(unsigned loop) { return loop == 0 ? b_.end() : kernel_.bounds[loop]; }
  Value endOfTiles(unsigned loop) {
    const Value count = b_.div(b_.make<arith::SubIOp>(endOf(loop), beginOf(loop)), kTileSide);
    return b_.add(beginOf(loop), b_.mul(count, kTileSide));
  }

  void over(unsigned loop, Value from, Value to, int64_t step, llvm::function_ref<void()> body) {
    b_.forEach(from, to, step, [&](Value index) {
      indices_[loop] = index;
      body();
    });
  }

  /// The loops that are not cut into tiles go outside.
  void emitFrom(unsigned loop) {
    if (loop == last_) return emitPlane();
    if (loop == along_) return emitFrom(loop + 1);
    over(loop, beginOf(loop), endOf(loop), 1, [&] { emitFrom(loop + 1); });
  }

  void emitPlane() {
    const Value rows = endOfTiles(along_);
    const Value columns = endOfTiles(last_);
    over(along_, beginOf(along_), rows, kTileSide,
         [&] { over(last_, beginOf(last_), columns, kTileSide, [&] { emitTile(); }); });
    over(along_, rows, endOf(along_), 1,
         [&] { over(last_, beginOf(last_), columns, kTileSide, [&] { step(kTileSide); }); });
    if (mlir::getConstantIntValue(endOf(last_)).value_or(1) % kTileSide == 0) return;
    over(along_, beginOf(along_), endOf(along_), 1,
         [&] { over(last_, columns, endOf(last_), 1, [&] { step(1); }); });
  }

  void emitTile() {
    for (const Turned &input : turned_) {
      b_.forEach(0, kTileSide, kSquareSide, [&](Value column) {
        for (int64_t row = 0; row < kTileSide; row += kSquareSide) fillSquare(input, row, column);
      });
    }
    const Value first = indices_[along_];
    b_.forEach(0, kTileSide, 1, [&](Value row) {
      indices_[along_] = b_.add(first, row);
      step(kTileSide, row);
    });
    indices_[along_] = first;
  }

  void fillSquare(const Turned &input, int64_t row, Value column) {
    const BoundKernel::Buffer &buffer = kernel_.buffers.at(input.operand->get());
    const mlir::AffineMap map = kernel_.generic.getMatchingIndexingMap(input.operand);
    CpuBuilder::Values lines;
    for (int64_t line = 0; line < kSquareSide; ++line) {
      CpuBuilder::Values index = indices_;
      index[along_] = b_.add(index[along_], row);
      index[last_] = b_.add(b_.add(index[last_], column), line);
      Value offset = b_.integer(0);
      for (const auto [dim, size] : llvm::enumerate(buffer.sizes))
        offset = b_.add(b_.mul(offset, size), index[map.getDimPosition(dim)]);
      lines.push_back(
          b_.load(buffer.base, offset, CpuBuilder::vectorOf(input.element(), kSquareSide)));
    }
    turnSquare(b_, lines);
    for (int64_t line = 0; line < kSquareSide; ++line)
      b_.store(lines[line], input.tile, b_.add(column, (row + line) * kTileSide));
  }

  /// Runs the body once, on that row of the tiles if one is given.
  void step(int64_t width, Value row = {}) {
    VectorBody body(b_, kernel_, indices_, width);
    for (const Turned &input : row ? ArrayRef(turned_) : ArrayRef<Turned>()) {
      body.provide(input.operand, b_.load(input.tile, b_.mul(row, kTileSide),
                                          CpuBuilder::vectorOf(input.element(), kTileSide)));
    }
    body.compute({});
    body.storeElements();
  }

  CpuBuilder &b_;
  const BoundKernel &kernel_;
  CpuBuilder::Values indices_;
  unsigned last_;
  unsigned along_ = 0;  ///< The loop along the rows of the turned inputs.
  SmallVector<Turned> turned_;
};

}  // namespace

bool emitTurnedTiles(CpuBuilder &b, const BoundKernel &kernel) {
  if (kernel.bounds.size() < 2 || !kernel.reductions.empty()) return false;
  TileNest nest(b, kernel);
  if (!nest.fits()) return false;
  nest.emit();
  return true;
}

}  // namespace fleet::passes
