#pragma once

// The body of a kernel's `linalg.generic` as vector operations, for any device.

#include "passes/codegen/kernel_builder.h"

namespace fleet::passes {

/// The one generic of a kernel. Null, after an error, if it has none or several.
linalg::GenericOp genericOf(func::FuncOp kernel);
bool isReduced(linalg::GenericOp generic, unsigned loop);

/// A kernel, with the values that its arguments have in the function being built.
struct BoundKernel {
  using Values = KernelBuilder::Values;
  using Getter = llvm::function_ref<Value(unsigned number)>;

  struct Buffer {
    Value base;
    Values sizes;
    /// Each run of the last dimension is a whole number of aligned vectors.
    bool aligned = false;
  };

  /// `buffer` and `size` give the launch's buffers and sizes.
  BoundKernel(KernelBuilder &b, linalg::GenericOp generic, Getter buffer, Getter size);

  /// The sums before their first terms.
  Values identities(KernelBuilder &b, int64_t width) const;

  // A long sum is taken in runs, as runtime/kernels/runs.h describes. Its totals are like the sums,
  // but in f64 where those add up floats.

  /// Whether a reduction rounds, so that it needs runs.
  bool sumsFloats() const;
  Values emptyTotals(KernelBuilder &b, int64_t width) const;
  Values addRun(KernelBuilder &b, ValueRange totals, ValueRange sums) const;
  Values roundTotals(KernelBuilder &b, ValueRange totals) const;

  mutable linalg::GenericOp generic;
  DenseMap<Value, Buffer> buffers;  ///< By memref.
  DenseMap<Value, Value> scalars;
  Values bounds;  ///< Of each loop.
  SmallVector<mlir::OpOperand *> reductions;
  SmallVector<Reduction> kinds;  ///< Of each reduction.
  SmallVector<Type> sumTypes;    ///< The element type of each reduction.

 private:
  SmallVector<Type> totalTypes_;
  Values identities(KernelBuilder &b, int64_t width, ArrayRef<Type> types) const;
};

/// Emits `width` consecutive iterations of the last loop. All loads come before the first store, so
/// a result can overwrite an input.
class VectorBody {
 public:
  using Values = KernelBuilder::Values;

  VectorBody(KernelBuilder &b, const BoundKernel &kernel, ValueRange indices, int64_t width);

  /// Takes these iterations' elements of an input from `elements`, rather than from its memory.
  void provide(mlir::OpOperand *input, Value elements);
  /// Returns `sums` with these iterations' terms. Stores that the body itself makes happen here.
  Values compute(ValueRange sums);
  /// After compute(), prefetches a share of the next row of each matrix whose row it has read at
  /// scattered places. A CPU cannot foresee such reads.
  void prefetchRows();
  /// Stores the results of compute() that are not sums.
  void storeElements();
  /// With `accumulate`, they are combined with what is in memory.
  void storeSums(ValueRange sums, bool accumulate = false);

 private:
  /// The values that a scalar takes in consecutive iterations of the innermost loop.
  struct Lanes {
    enum Kind : std::uint8_t {
      Uniform,      ///< All are `value`.
      Consecutive,  ///< `value`, `value` + 1, and so on.
      Varying,      ///< `value` is a vector of them.
    };
    Value value;
    Kind kind = Uniform;
  };

  Value widen(const Lanes &lanes);
  SmallVector<Lanes> indexOf(mlir::OpOperand *operand) const;
  SmallVector<Lanes> lanesOf(ValueRange values) const;
  Lanes add(const Lanes &lhs, const Lanes &rhs);
  Lanes offsetOf(Value memref, ArrayRef<Lanes> index);
  bool isAligned(Value memref, ArrayRef<Lanes> index) const;
  Lanes load(Value memref, ArrayRef<Lanes> index);
  void store(Value value, Value memref, ArrayRef<Lanes> index, Value mask = {});
  void emitIf(scf::IfOp op);
  void emit(Operation *op, Value mask);
  Lanes resultOf(Operation *op);

  KernelBuilder &b_;
  const BoundKernel &kernel_;
  int64_t width_;
  SmallVector<Lanes> loops_;
  DenseMap<Value, Lanes> lanes_;
  SmallVector<std::pair<mlir::OpOperand *, Value>> elements_;
};

}  // namespace fleet::passes
