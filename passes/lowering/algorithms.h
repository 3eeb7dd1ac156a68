#pragma once

// The algorithm that `fleet-choose-algorithms` records on a product or a convolution. The launch
// that replaces such an op keeps it.

#include "passes/passes.h"
#include "runtime/plan/algorithm.h"

namespace fleet::passes {

using Algorithm = plan::Step::Algorithm;

constexpr llvm::StringLiteral kAlgorithmAttr = "algorithm";

inline bool isConvolution(Operation *op) {
  return isa<Conv2dOp, Conv2dGradInputOp, Conv2dGradFilterOp>(op);
}

inline Algorithm algorithmOf(Operation *op) {
  const auto name = op->getAttrOfType<mlir::StringAttr>(kAlgorithmAttr);
  return name ? plan::algorithmNamed(name.str()) : plan::Step::NO_ALGORITHM;
}

inline void setAlgorithm(Operation *op, Algorithm algorithm) {
  op->setAttr(kAlgorithmAttr, mlir::StringAttr::get(op->getContext(), plan::nameOf(algorithm)));
}

/// Reports that the algorithm recorded on `op` cannot compute it, as after an edit of a dump.
inline LogicalResult refuseAlgorithm(Operation *op) {
  return op->emitOpError("cannot be computed by the algorithm ")
         << op->getAttr(kAlgorithmAttr) << " on this target";
}

}  // namespace fleet::passes
