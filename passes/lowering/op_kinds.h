#pragma once

// Which ops are views, which go into kernels, and how.

#include "passes/passes.h"

namespace fleet::passes {

/// Whether the result of `op` is a contiguous part of its operand's memory, and needs no kernel.
inline bool isView(Operation *op) {
  auto slice = dyn_cast<SliceOp>(op);
  return isa<ReshapeOp, AssumeOp, RecallOp>(op) ||
         (slice && slice.getDim() == 0 && slice.getType().hasStaticShape() &&
          slice.getFrom().isStatic());
}

/// The size of one element in memory.
inline int64_t elementBytes(Type tensor) {
  return llvm::divideCeil(mlir::getElementTypeOrSelf(tensor).getIntOrFloatBitWidth(), 8);
}

/// How many bytes into its operand a view starts.
inline int64_t viewOffset(Operation *view) {
  auto slice = dyn_cast<SliceOp>(view);
  if (!slice) return 0;
  const int64_t row = product(ArrayRef(shapeOf(slice.getInput())).drop_front()).constant();
  return slice.getFrom().constant() * row * elementBytes(slice.getType());
}

/// Ops that cost nothing inside a kernel: they make up a value, or only change an index, or widen a
/// half float or a byte.
inline bool isFree(Operation *op) {
  if (isa<CastOp>(op)) return isNarrow(op->getOperand(0));
  return !isView(op) && isa<ConstantOp, ExtentOp, IotaOp, ExpandOp, TransposeOp, SliceOp>(op);
}

inline bool isPooling(Operation *op) {
  return isa<MaxPoolOp, MaxPoolGradOp, AvgPoolOp, AvgPoolGradOp>(op);
}

inline bool isStore(Operation *op) { return isa<InsertOp, ScatterOp>(op); }

/// Whether `op` inserts received rows into a variable that its function uses for nothing else. The
/// rows then arrive in the variable's memory, and need no kernel.
inline bool arrivesInPlace(Operation *op) {
  auto insert = dyn_cast<InsertOp>(op);
  if (!insert || !insert.getPart().getDefiningOp<RecvOp>() || insert.getDim() != 0) return false;
  auto read = insert.getTarget().getDefiningOp<ReadOp>();
  auto write = op->hasOneUse() ? dyn_cast<WriteOp>(*op->user_begin()) : WriteOp();
  if (!read || !write || read.getVar() != write.getVar() || !read->hasOneUse() ||
      !insert.getPart().hasOneUse() || !isa<FuncOp>(write->getParentOp()) ||
      !Extent::of(insert.getBegin()).isStatic())
    return false;
  int accesses = 0;
  write->getParentOp()->walk(
      [&](Operation *other) { accesses += accessedVar(other) == read.getVar() ? 1 : 0; });
  return accesses == 2;
}

/// Whether a kernel can compute `op`.
inline bool isGenerated(Operation *op) {
  return isFree(op) || isPooling(op) || (isStore(op) && !arrivesInPlace(op)) ||
         isa<ReduceOp, GatherOp, TakeOp, RandomOp>(op) ||
         (op->hasTrait<Pointwise>() && !isa<Composite, RecallOp>(op));
}

/// The index space of the loops that compute `op`.
inline Extents loopsOf(Operation *op) {
  return shapeOf(isa<ReduceOp, InsertOp, ScatterOp>(op) ? op->getOperand(0) : op->getResult(0));
}

}  // namespace fleet::passes
