#include "passes/training/gradients_of.h"

#include "passes/training/backward.h"

namespace fleet::passes {

FailureOr<SmallVector<Value>> buildGradients(Builder &b, const GradientRequest &request) {
  // The ops whose results the builder's place can see.
  SmallVector<Operation *> ops;
  for (Block *block = b.getBlock(); block != nullptr;) {
    Operation *owner = block->getParentOp();
    SmallVector<Operation *> own;
    for (Operation &op : llvm::make_early_inc_range(*block)) {
      if (op.isAncestor(b.getBlock()->getParentOp())) break;
      op.walk([&](ReadOp read) {
        if (read == &op || followsWrite(read)) return;
        read->moveBefore(&op);
        own.push_back(read);
      });
      own.push_back(&op);
    }
    ops.insert(ops.begin(), own.begin(), own.end());
    block = isa<FuncOp>(owner) ? nullptr : owner->getBlock();
  }

  const auto valuesOf = [&](const GradientRequest::Source &source) {
    if (source.value) return SmallVector<Value>{source.value};
    SmallVector<Value> reads;
    for (Operation *op : ops) {
      if (isa<ReadOp>(op) && accessedVar(op) == source.var) reads.push_back(op->getResult(0));
    }
    return reads;
  };
  const auto inputs = llvm::map_to_vector(request.inputs, valuesOf);
  DenseSet<Value> stopped;
  for (const auto &source : request.stopped) stopped.insert_range(valuesOf(source));
  DenseSet<Value> sources;
  for (const SmallVector<Value> &values : inputs) sources.insert_range(values);
  DenseSet<Value> active = findActive(ops, sources, stopped);

  Backward backward(b, active, b.scalar(1));
  const LogicalResult status = backward.propagate(ops, request.targets, request.seeds);
  SmallVector<Value> gradients;
  for (const SmallVector<Value> &values : inputs) {
    SmallVector<Value> parts;
    for (const Value value : values) {
      if (const Value part = backward.total(value)) parts.push_back(part);
    }
    gradients.push_back(parts.empty() ? Value() : b.dense(backward.sum(parts)));
  }
  eraseReplacedScans(b.getBlock()->getParent()->getParentOfType<FuncOp>());
  if (failed(status)) return failure();
  return gradients;
}

}  // namespace fleet::passes
