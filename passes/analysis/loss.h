#pragma once

#include "passes/passes.h"

namespace fleet::passes {

/// The name of the gradient with which the backward pass begins.
constexpr llvm::StringLiteral kSeedGradient = "@LOSS@GRAD";
/// The name of the number that multiplies the limits of error clipping, if there are any.
constexpr llvm::StringLiteral kErrorUnit = "@ERROR_UNIT@";

/// The one `fleet.minimize` of a program that has not been split. Reports its absence.
inline FailureOr<MinimizeOp> findMinimize(ModuleOp module) {
  FuncOp main = findFunc(module, kMain);
  if (!main || !findFunc(module, kStartup)) {
    return mlir::emitError(
        module.getLoc(),
        "expected a program with a @startup and a @main, not yet split into roles");
  }
  const auto ops = llvm::to_vector(main.getOps<MinimizeOp>());
  if (ops.size() == 1) return ops.front();
  return mlir::emitError(main.getLoc())
         << "@main needs one 'fleet.minimize', but has " << ops.size();
}

/// Adds the results of `op` to `active` if a gradient flows from them to a parameter.
void markActive(Operation *op, DenseSet<Value> &active);

/// Moves reads out of conditionals. Gradients leave a region through the values that it captures,
/// and a region that is computed again must not see what has been written since.
void hoistReads(Block &main);

/// The variable by which AMP scales the loss.
constexpr llvm::StringLiteral kLossScaleVar = "loss_scaling_0";

}  // namespace fleet::passes
