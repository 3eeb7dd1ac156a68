// The backward pass of the ops that have regions, other than `fleet.while`.

#include "ir/op_properties.h"
#include "mlir/Transforms/RegionUtils.h"
#include "passes/training/backward.h"

namespace fleet::passes {

namespace {

bool isFloat(Value value) {
  return isa<mlir::FloatType>(denseType(value.getType()).getElementType());
}

/// The values of each step that a scan's backward pass is given, and does not compute again.
SmallVector<Value> worthKeeping(ScanOp scan) {
  SmallVector<Value> kept = scan.getCarriedArguments();
  for (Operation &op : *scan.getBody()) {
    const Extent cost = costPerElementOf(&op);
    if (!cost.isStatic() || cost.constant() > 1 || isa<ReduceOp>(op) || op.hasTrait<Windowed>())
      llvm::append_range(kept, op.getResults());
  }
  return kept;
}

/// Moves a scan's step to a new scan that also stacks `kept`, and returns those stacks.
SmallVector<Value> keep(ScanOp scan, ValueRange kept) {
  Builder b(scan);
  ScanValues yielded = scan.getYielded();
  const size_t own = yielded.stacked.size();
  llvm::append_range(yielded.stacked, kept);
  scan.getBody()->back().erase();
  ScanValues results = b.scan({Extent::of(scan.getSteps()), scan.getInitial(), scan.getSequences(),
                               scan.getReverse()},
                              scan.getRegion(), yielded)
                           .getGathered();
  const SmallVector<Value> stacks(llvm::drop_begin(results.stacked, own));
  results.stacked.truncate(own);
  scan.replaceAllUsesWith(results.all());
  return stacks;
}

}  // namespace

void dropEffects(Builder &b, Operation *copy) {
  copy->walk([&](Operation *op) {
    b.tags.applyTo(op);
    if (isa<NameOp, WriteOp>(op) || (isa<CallOp>(op) && op->getNumResults() == 0)) op->erase();
  });
}

void eraseReplacedScans(Operation *root) {
  root->walk([](ScanOp scan) {
    if (scan.getRegion().empty()) scan.erase();
  });
}

DenseSet<Value> Backward::findActiveStates(Operation *loop, ValueRange next) const {
  Block &body = loop->getRegion(0).front();
  DenseSet<Value> reached;
  const auto isReached = [&](Value value) {
    return active_.contains(value) || reached.contains(value);
  };
  const auto follow = [&](ValueRange sources, ValueRange arguments) {
    for (auto [source, argument] : llvm::zip(sources, arguments)) {
      if (isReached(source) && isFloat(argument)) reached.insert(argument);
    }
  };
  follow(loop->getOperands(), body.getArguments());
  for (size_t known = -1; std::exchange(known, reached.size()) != reached.size();) {
    for (Operation &op : body) {
      if (llvm::any_of(valuesUsedBy(&op), isReached))
        reached.insert_range(llvm::make_filter_range(op.getResults(), isFloat));
    }
    follow(next, body.getArguments());
  }
  return reached;
}

void Backward::differentiate(ScanOp op) {
  const ScanValues results = op.getGathered();
  const ScanValues yielded = op.getYielded();
  Block &body = *op.getBody();
  const auto isActive = [&](Value value) { return active_.contains(value); };
  llvm::SetVector<Value> captured;
  mlir::getUsedValuesDefinedAbove(op.getRegion(), captured);
  captured.remove_if(std::not_fn(isActive));

  // The backward scan carries the gradients of the active states. Its sequences are the forward
  // one's, what that has kept, and the gradients of what it has stacked.
  Builder::Loop loop{.steps = Extent::of(op.getSteps()),
                     .sequences = op.getSequences(),
                     .reverse = !op.getReverse()};
  SmallVector<Value> outputs;
  SmallVector<Value> inputs;
  SmallVector<Value> operands;
  const DenseSet<Value> states = findActiveStates(op, yielded.carried);
  for (auto [first, argument, next, last] : llvm::zip_equal(
           op.getInitial(), op.getCarriedArguments(), yielded.carried, results.carried)) {
    if (!states.contains(argument)) continue;
    loop.initial.push_back(of(last));
    outputs.push_back(next);
    inputs.push_back(argument);
    operands.push_back(first);
  }
  for (auto [sequence, argument] : llvm::zip_equal(op.getSequences(), op.getSliceArguments())) {
    if (!isActive(sequence)) continue;
    inputs.push_back(argument);
    operands.push_back(sequence);
  }
  llvm::append_range(operands, captured);
  const auto gradientsOf = [&](ArrayRef<Value> all, ArrayRef<Value> each) {
    SmallVector<Value> gradients;
    for (auto [result, one] : llvm::zip_equal(all, each)) {
      if (!parts_.contains(result)) continue;
      gradients.push_back(of(result));
      outputs.push_back(one);
    }
    return gradients;
  };
  const SmallVector<Value> ofStacks = gradientsOf(results.stacked, yielded.stacked);
  const SmallVector<Value> ofSums = gradientsOf(results.summed, yielded.summed);
  const SmallVector<Value> kept = worthKeeping(op);
  SmallVector<Value> given = op.getSliceArguments();
  llvm::append_range(given, kept);
  llvm::append_range(loop.sequences, keep(op, kept));
  llvm::append_range(loop.sequences, ofStacks);

  const ScanOp backward = b.scan(loop, [&](ValueRange carried, ValueRange slices) {
    mlir::IRMapping copies;
    copies.map(given, slices);
    SmallVector<Value> gradients = carried;
    llvm::append_range(gradients, slices.take_back(ofStacks.size()));
    llvm::append_range(gradients, ofSums);
    const SmallVector<Value> found =
        differentiateAgain(body, copies, outputs, gradients, inputs, captured.getArrayRef());
    for (auto [value, slice] : llvm::zip(given, slices)) {
      if (value.getDefiningOp()) copies.lookup(value).replaceAllUsesWith(slice);
    }
    const ArrayRef<Value> all = found;
    return ScanValues{SmallVector<Value>(all.take_front(carried.size())),
                      SmallVector<Value>(all.drop_front(carried.size()).drop_back(captured.size())),
                      SmallVector<Value>(all.take_back(captured.size()))};
  });
  for (auto [operand, gradient] : llvm::zip_equal(operands, backward->getResults()))
    add(operand, gradient);
}

void Backward::differentiate(IfOp op) {
  op.walk([&](ReadOp read) {
    read.emitOpError("follows a write to ")
        << read.getVarAttr() << " in a conditional that the backward pass computes again; "
        << "use the written value instead";
    refuse();
  });
  if (refused_) return;
  const auto inputs = llvm::filter_to_vector(valuesUsedBy(op).getArrayRef(),
                                             [&](Value value) { return active_.contains(value); });
  SmallVector<Value> outputGradients;
  for (const Value output : op.getOutputs()) outputGradients.push_back(of(output));
  const auto through = [&](mlir::Region &region) {
    mlir::IRMapping copies;
    return differentiateAgain(region.front(), copies, region.front().back().getOperands(),
                              outputGradients, {}, inputs);
  };
  IfOp backward = b.branch(
      op.getCondition(), [&] { return through(op.getThenRegion()); },
      [&] { return through(op.getElseRegion()); });
  for (auto [input, gradient] : llvm::zip_equal(inputs, backward.getOutputs())) {
    add(input, gradient);
  }
}

void Backward::differentiate(CustomGradientOp op) {
  Block &body = *op.getBody();
  mlir::IRMapping copies;
  for (auto [argument, result] : llvm::zip_equal(body.getArguments(), op.getOutputs()))
    copies.map(argument, of(result));
  for (Operation &inner : body.without_terminator()) {
    b.clone(inner, copies)->walk([&](Operation *copy) {
      b.tags.applyTo(copy);
      if (isa<NameOp>(copy)) copy->erase();
    });
  }
  for (auto [input, gradient] : llvm::zip_equal(op.getInputs(), body.back().getOperands()))
    add(input, copies.lookupOrDefault(gradient));
}

SmallVector<Value> Backward::differentiateAgain(Block &block, mlir::IRMapping &copies,
                                                ValueRange originals, ValueRange outputGradients,
                                                ValueRange arguments, ArrayRef<Value> inputs) {
  SmallVector<Operation *> ops;
  for (Operation &op : block.without_terminator()) ops.push_back(b.clone(op, copies));
  SmallVector<Value> outputs;
  for (const Value output : originals) outputs.push_back(copies.lookupOrDefault(output));
  for (const Value argument : arguments) activate(copies.lookup(argument), active_);
  Backward inner(b, active_, unit_);
  if (failed(inner.run(ops, outputs, outputGradients))) refuse();
  SmallVector<Value> gradients;
  for (const Value argument : arguments) gradients.push_back(inner.of(copies.lookup(argument)));
  for (Operation *copy : ops) dropEffects(b, copy);
  // An input's own error clip applies once, outside, to the sum of all its parts.
  for (const Value input : inputs) {
    const SmallVector<Value> parts = inner.parts_.lookup(input);
    gradients.push_back(parts.empty() ? b.constant(0, gradientTypeOf(input)) : b.dense(sum(parts)));
  }
  return gradients;
}

}  // namespace fleet::passes
