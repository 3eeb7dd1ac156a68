#pragma once

#include "passes/passes.h"

namespace fleet::passes {

/// Whether the result of `op` is a contiguous part of its operand's memory, and needs no kernel.
inline bool isView(Operation *op) {
  auto slice = dyn_cast<SliceOp>(op);
  return isa<ReshapeOp>(op) || (slice && slice.getDim() == 0 && slice.getType().hasStaticShape());
}

/// The index space of the loops that compute `op`.
inline Extents loopsOf(Operation *op) {
  return shapeOf(isa<ReduceOp, InsertOp, ScatterOp>(op) ? op->getOperand(0) : op->getResult(0));
}

}  // namespace fleet::passes
