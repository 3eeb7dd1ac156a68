#pragma once

#include "ir/program.h"

namespace fleet::ir {

/// `values`, and all from which they are computed, inside regions too. The search goes on behind a
/// value only if `goesOn` holds for it.
inline llvm::SetVector<Value> sourcesOf(ValueRange values, llvm::function_ref<bool(Value)> goesOn) {
  llvm::SetVector<Value> found(values.begin(), values.end());
  for (size_t next = 0; next < found.size();) {  // It grows on the way.
    const Value value = found[next++];
    if (Operation *op = value.getDefiningOp(); op != nullptr && goesOn(value))
      op->walk([&](Operation *part) { found.insert_range(part->getOperands()); });
  }
  return found;
}

inline llvm::SetVector<Value> sourcesOf(ValueRange values) {
  return sourcesOf(values, [](Value) { return true; });
}

}  // namespace fleet::ir
