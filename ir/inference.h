#pragma once

// Shorthand for the ops' type inference.

#include "ir/assembly.h"
#include "ir/program.h"

namespace fleet::ir {

using mlir::emitOptionalError;
using mlir::MLIRContext;
using MaybeLocation = std::optional<Location>;
using Types = llvm::SmallVectorImpl<Type>;

/// The parser infers types before the verifier has seen the operands, so each rule starts here.
inline LogicalResult requireTensors(MaybeLocation loc, ValueRange operands) {
  for (const Type type : operands.getTypes()) {
    if (!isa<RankedTensorType>(type) || !hasValidExtents(type)) {
      return emitOptionalError(loc, "expected a tensor with valid extents, not ", type);
    }
  }
  return success();
}

/// Nor has the verifier counted them, and the syntax of some ops allows any number.
inline LogicalResult requireCount(MaybeLocation loc, ValueRange operands, size_t least) {
  if (operands.size() >= least) return success();
  return emitOptionalError(loc, "expected at least ", least, " operands, but got ",
                           operands.size());
}

inline LogicalResult requireOneElementType(MaybeLocation loc, ValueRange values) {
  const Type first = typeOf(values.front()).getElementType();
  const Type last = typeOf(values.back()).getElementType();
  if (first == last) return success();
  return emitOptionalError(loc, "cannot combine elements of ", first, " and ", last,
                           "; cast one of them");
}

inline std::string describe(Value value) { return describe(shapeOf(value)); }

}  // namespace fleet::ir
