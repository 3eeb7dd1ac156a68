#pragma once

// The inner loop of every generated convolution: a small matrix product, held in registers.

#include "passes/codegen/cpu_builder.h"
#include "passes/lowering/target.h"

namespace fleet::passes {

/// A processor's vector registers.
struct Registers {
  static Registers of(const Target &target);

  int64_t lanes;  ///< The floats in a register.
  int64_t count;
  bool multipliesPairs = false;  ///< One instruction adds two products of bf16 to each float.
};

/// Whether `fleet-generate-products` can replace `product`, once its operands are floats.
bool canPrepack(MatmulOp product, const Registers &registers);

/// An array of floats seen through the loops of a product. `stride` is along the result's rows.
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
  /// Each float of `scalars` and `vectors` is two bf16, which give two terms. `columns` must then
  /// fill whole registers.
  bool pairs = false;
  Type resultElement;  ///< By default f32.
  /// Unless it is zero, the `vectors` that lie this many floats further on are prefetched.
  int64_t lookahead = 0;
};

/// `count` tiles of `size`, from `begin`.
struct Run {
  int64_t begin, size, count;
};

/// Cuts `total` into the fewest tiles of at most `largest` units, as even as they can be.
SmallVector<Run, 3> cutEvenly(int64_t total, int64_t unit, int64_t largest);

/// Builds a kernel that works on floats in whole registers.
class TileBuilder : public CpuBuilder {
 public:
  TileBuilder(mlir::MLIRContext *context, Registers registers)
      : CpuBuilder(context, "kernel"), registers_(registers) {}

  void multiply(const Product &product);

  /// Memory on the thread's stack. Call it outside all loops.
  Value allocate(int64_t floats);
  /// Covers `floats` elements with vectors of one register each, and a narrower one for the rest.
  void forEachVector(int64_t floats, llvm::function_ref<void(Value at, Type type)> body);
  void fillZeros(Value base, Value offset, int64_t floats);

 private:
  void forEachTile(const Run &run, llvm::function_ref<void(Value)> body);
  Value multiplyPairs(Value lhs, Value rhs, Value sum);
  void multiplyTile(const Product &p, Value row, int64_t rows, Value column, int64_t columns);

  Registers registers_;
};

}  // namespace fleet::passes
