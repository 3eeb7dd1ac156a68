#include "passes/codegen/tiled_product.h"

namespace fleet::passes {

Registers Registers::of(const Target &target) {
  return target.cpu.has("avx512f") ? Registers{16, 32, target.multipliesBf16()} : Registers{8, 16};
}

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

Value TileBuilder::allocate(int64_t floats) {
  constexpr unsigned kCacheLine = 64;
  return make<LLVM::AllocaOp>(getType<LLVM::LLVMPointerType>(), getF32Type(), integer(floats),
                              kCacheLine);
}

void TileBuilder::forEachTile(const Run &run, llvm::function_ref<void(Value)> body) {
  forEach(run.begin, run.begin + run.size * run.count, run.size, body);
}

void TileBuilder::forEachVector(int64_t floats, llvm::function_ref<void(Value, Type)> body) {
  const int64_t rest = floats % registers_.lanes;
  for (const Run run :
       {Run{0, registers_.lanes, floats / registers_.lanes}, Run{floats - rest, rest, 1}}) {
    forEachTile(run, [&](Value at) { body(at, vectorOf(getF32Type(), run.size)); });
  }
}

void TileBuilder::fillZeros(Value base, Value offset, int64_t floats) {
  forEachVector(floats,
                [&](Value at, Type type) { store(number(0, type), base, add(offset, at)); });
}

void TileBuilder::multiply(const Product &p) {
  const int64_t widest = registers_.count > 16 ? 4 : 3;
  for (const Run &columns : cutEvenly(p.columns, registers_.lanes, widest)) {
    // Beside the sums, the registers hold one row of `vectors` and one of the `scalars`.
    const int64_t across = llvm::divideCeilSigned(columns.size, registers_.lanes);
    const int64_t tallest = (registers_.count - across - 1) / across;
    forEachTile(columns, [&](Value column) {
      for (const Run &rows : cutEvenly(p.rows, 1, tallest)) {
        forEachTile(rows,
                    [&](Value row) { multiplyTile(p, row, rows.size, column, columns.size); });
      }
    });
  }
}

Value TileBuilder::multiplyPairs(Value lhs, Value rhs, Value sum) {
  const Type halves = vectorOf(getBF16Type(), 2 * registers_.lanes);
  const Values operands = {sum, make<LLVM::BitcastOp>(halves, lhs),
                           make<LLVM::BitcastOp>(halves, rhs)};
  return make<LLVM::CallIntrinsicOp>(sum.getType(),
                                     getStringAttr("llvm.x86.avx512bf16.dpbf16ps.512"), operands)
      .getResult(0);
}

void TileBuilder::multiplyTile(const Product &p, Value row, int64_t rows, Value column,
                               int64_t columns) {
  // LLVM would carry a wider vector of odd size through the loop as scalars.
  const int64_t lanes = registers_.lanes;
  SmallVector<int64_t> widths(columns / lanes, lanes);
  if (columns % lanes != 0) widths.push_back(columns % lanes);
  const auto across = std::ssize(widths);
  const auto typeAt = [&](int64_t j) { return vectorOf(getF32Type(), widths[j]); };

  const Value scalars = add(p.scalars.offset, mul(row, p.scalars.stride));
  const Value vectors = add(p.vectors.offset, column);
  const auto accumulate = [&](Value outer, Value inner, Values sums) {
    const auto start = [&](Value offset, const View &view) {
      const Value outerPart =
          address(view.base, add(offset, mul(outer, view.outerStride)), getF32Type());
      return address(outerPart, mul(inner, view.innerStride), getF32Type());
    };
    const Value firstVector = start(vectors, p.vectors);
    const Value firstScalar = start(scalars, p.scalars);
    Values loaded;
    for (int64_t j = 0; j < across; ++j)
      loaded.push_back(load(firstVector, integer(j * lanes), typeAt(j)));
    constexpr int64_t kLine = 16;
    for (int64_t j = 0; p.lookahead > 0 && j < columns; j += kLine) {
      make<LLVM::Prefetch>(address(firstVector, integer(p.lookahead + j), getF32Type()),
                           /*rw=*/0, /*hint=*/2, /*cache=*/1);
    }
    for (int64_t i = 0; i < rows; ++i) {
      const Value scalar = load(firstScalar, integer(i * p.scalars.stride), getF32Type());
      for (int64_t j = 0; j < across; ++j) {
        Value &sum = sums[i * across + j];
        const Value spread = splat(scalar, widths[j]);
        sum = p.pairs ? multiplyPairs(loaded[j], spread, sum)
                      : make<LLVM::FMulAddOp>(spread, loaded[j], sum);
      }
    }
    return sums;
  };

  Values sums;
  for (int64_t i = 0; i < rows * across; ++i) sums.push_back(number(0, typeAt(i % across)));
  const Value zero = integer(0);
  const Value innerEnd = integer(p.inner);
  sums = loop(p.outerBegin, p.outerEnd, 1, sums, [&](Value outer, ValueRange before) {
    return loop(zero, innerEnd, 1, before,
                [&](Value inner, ValueRange carried) { return accumulate(outer, inner, carried); });
  });

  const Type element = p.resultElement ? p.resultElement : getF32Type();
  const Value corner =
      address(p.result.base, add(add(p.result.offset, column), mul(row, p.result.stride)), element);
  for (int64_t i = 0; i < rows * across; ++i) {
    const Value at = integer(i / across * p.result.stride + i % across * lanes);
    const Value old = p.accumulates ? load(corner, at, sums[i].getType()) : Value();
    store(convert(old ? combine(Reduction::Sum, old, sums[i]) : sums[i], element), corner, at);
  }
}

}  // namespace fleet::passes
