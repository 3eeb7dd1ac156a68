#include "ir/builder.h"

namespace fleet::ir {
namespace {

/// Checks a region that takes and yields values of these types, and uses no variable.
LogicalResult verifyClosedRegion(Operation *op, mlir::TypeRange taken, mlir::TypeRange yielded) {
  Block &body = op->getRegion(0).front();
  if (!llvm::equal(op->getResultTypes(), taken) || !llvm::equal(body.getArgumentTypes(), taken))
    return op->emitOpError("needs results and a region's arguments of (") << taken << ")";
  if (body.empty() || !isa<YieldOp>(body.back()) ||
      !llvm::equal(body.back().getOperandTypes(), yielded))
    return op->emitOpError("must end its region by yielding (") << yielded << ")";
  const auto check = [&](Operation *inner) -> mlir::WalkResult {
    if (accessedVar(inner).empty()) return success();
    return inner->emitOpError("cannot be part of a '") << op->getName() << "'";
  };
  return failure(body.walk(check).wasInterrupted());
}

}  // namespace

LogicalResult WhileOp::verifyRegions() {
  return verifyClosedRegion(*this, getInitial().getTypes(), getOperandTypes());
}

LogicalResult CustomGradientOp::verifyRegions() {
  return verifyClosedRegion(*this, getValues().getTypes(), getInputs().getTypes());
}

SmallVector<Value> CustomGradientOp::decompose(Builder & /*b*/) { return getValues(); }

void CallOp::getEffects(llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance> &effects) {
  if (getOutputs().empty()) effects.emplace_back(mlir::MemoryEffects::Write::get());
}

WhileOp Builder::repeat(ValueRange initial, Value condition,
                        llvm::function_ref<SmallVector<Value>(ValueRange)> round) {
  auto op = make<WhileOp>(initial.getTypes(), initial, condition);
  const InsertionGuard guard(*this);
  Block *body = createBlock(&op.getRegion(), {}, initial.getTypes(),
                            SmallVector<Location>(initial.size(), loc));
  make<YieldOp>(round(body->getArguments()));
  return op;
}

void dropCustomGradients(Operation *root) {
  root->walk([](CustomGradientOp op) {
    op.replaceAllUsesWith(op.getValues());
    op.erase();
  });
}

void FleetDialect::addControlOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/control_ops.cpp.inc"
      >();
}

}  // namespace fleet::ir

#define GET_OP_CLASSES
#include "ir/control_ops.cpp.inc"
