#pragma once

#include "passes/passes.h"

namespace fleet::passes {

/// Moves before `scan` those of its `chosen` ops that compute the same at every step.
inline void hoistInvariants(ScanOp scan, llvm::function_ref<bool(Operation *)> chosen) {
  const auto isOutside = [&](Value value) { return value.getParentBlock() != scan.getBody(); };
  for (Operation &op : llvm::make_early_inc_range(scan.getBody()->without_terminator())) {
    if (mlir::isMemoryEffectFree(&op) && llvm::all_of(valuesUsedBy(&op), isOutside) && chosen(&op))
      op.moveBefore(scan);
  }
}

}  // namespace fleet::passes
