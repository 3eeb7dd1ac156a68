#pragma once

#include "passes/analysis/invariants.h"

namespace fleet::passes {

/// Makes a matrix product or a convolution of half floats work on f32, between casts.
inline void widenProduct(Operation *op) {
  Builder b(op);
  for (mlir::OpOperand &operand : op->getOpOperands()) {
    if (isHalf(operand.get())) operand.set(b.convert(operand.get(), b.getF32Type()));
  }
  Value result = op->getResult(0);
  if (!isHalf(result)) return;
  const Type half = typeOf(result).getElementType();
  result.setType(tensorType(shapeOf(result), b.getF32Type()));
  b.setInsertionPointAfter(op);
  const Value narrow = b.convert(result, half);
  result.replaceAllUsesExcept(narrow, narrow.getDefiningOp());
}

/// Moves out of each scan around `op` what no step changes, such as the casts and the packing of
/// weights that a pass has put before `op`.
inline void hoistAround(Operation *op) {
  for (auto scan = op->getParentOfType<ScanOp>(); scan; scan = scan->getParentOfType<ScanOp>())
    hoistInvariants(scan, [](Operation *) { return true; });
}

}  // namespace fleet::passes
