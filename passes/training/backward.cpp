#include "passes/training/backward.h"

#include "passes/analysis/loss.h"

namespace fleet::passes {

namespace {

SmallVector<NameOp> namesOf(Value value) {
  SmallVector<NameOp> names;
  for (Operation *user : value.getUsers()) {
    if (auto name = dyn_cast<NameOp>(user)) names.push_back(name);
  }
  return names;
}

/// The gradients of slices that cover a tensor, side by side. Null for any other parts.
Value joinSlices(Builder &b, ArrayRef<Value> parts) {
  std::map<int64_t, Value> slices;
  auto first = parts.front().getDefiningOp<InsertOp>();
  for (const Value part : parts) {
    auto insert = part.getDefiningOp<InsertOp>();
    auto zeros = insert ? insert.getTarget().getDefiningOp<ConstantOp>() : nullptr;
    if (!zeros || zeros.getValue() != 0 || insert.getDim() != first.getDim() ||
        !Extent::of(insert.getBegin()).isStatic())
      return {};
    slices[Extent::of(insert.getBegin()).constant()] = insert.getPart();
  }
  Extent covered;
  for (const auto &[begin, slice] : slices) {
    if (covered != begin) return {};
    covered = covered + shapeOf(slice)[first.getDim()];
  }
  if (slices.size() != parts.size() || covered != shapeOf(first)[first.getDim()]) return {};
  return b.concat(SmallVector<Value>(llvm::make_second_range(slices)), first.getDim());
}

}  // namespace

Type gradientTypeOf(Value value) {
  return isHalf(value) ? tensorType(shapeOf(value), mlir::Float32Type::get(value.getContext()))
                       : value.getType();
}

void activate(Value value, DenseSet<Value> &active) {
  const auto stops = [](NameOp name) { return name.getStopGradient(); };
  const bool isFloat = isa<mlir::FloatType>(denseType(value.getType()).getElementType());
  if (isFloat && llvm::none_of(namesOf(value), stops)) active.insert(value);
}

DenseSet<Value> findActive(ArrayRef<Operation *> ops, const DenseSet<Value> &sources,
                           const DenseSet<Value> &stopped) {
  DenseSet<Value> active;
  const auto reach = [&](Value value) {
    if (!stopped.contains(value)) activate(value, active);
  };
  llvm::for_each(sources, reach);
  for (Operation *op : ops) {
    bool isReached = false;
    op->walk([&](Operation *inner) {
      isReached |= llvm::any_of(inner->getOperands(), [&](Value x) { return active.contains(x); });
    });
    if (isReached) llvm::for_each(op->getResults(), reach);
  }
  return active;
}

bool readsParameter(Operation *op) {
  auto read = dyn_cast<ReadOp>(op);
  return read && findVar(op, read.getVar()).getKind() == VarKind::Parameter;
}

bool followsWrite(ReadOp read) {
  const auto stopAtWrite = [&](WriteOp write) {
    return mlir::WalkResult(failure(write.getVar() == read.getVar()));
  };
  for (Operation *op = read; !isa<FuncOp>(op->getParentOp()); op = op->getParentOp()) {
    for (Operation *before = op->getPrevNode(); before; before = before->getPrevNode()) {
      if (before->walk(stopAtWrite).wasInterrupted()) return true;
    }
  }
  return false;
}

void markActive(Operation *op, DenseSet<Value> &active) {
  const auto isActive = [&](Value value) { return active.contains(value); };
  bool dependsOnParameter = llvm::any_of(valuesUsedBy(op), isActive);
  op->walk([&](Operation *inner) { dependsOnParameter |= readsParameter(inner); });
  if (!dependsOnParameter) return;
  for (const Value result : op->getResults()) activate(result, active);
}

void hoistReads(Block &main) {
  main.walk([&](ReadOp read) {
    if (read->getBlock() != &main && !followsWrite(read)) {
      read->moveBefore(main.findAncestorOpInBlock(*read));
    }
  });
}

LogicalResult Backward::propagate(ArrayRef<Operation *> ops, ValueRange outputs,
                                  ValueRange gradients) {
  const auto isActive = [&](Value value) { return active_.contains(value); };
  for (auto [output, gradient] : llvm::zip_equal(outputs, gradients)) add(output, gradient);
  for (Operation *op : llvm::reverse(ops)) {
    const auto hasGradient = [&](Value result) { return parts_.contains(result); };
    const bool isSource = op->getNumRegions() == 0 && llvm::none_of(op->getOperands(), isActive);
    if (isSource || llvm::none_of(op->getResults(), hasGradient)) continue;
    b.loc = op->getLoc();
    if (auto rule = dyn_cast<Differentiable>(op)) {
      rule.differentiate(*this);
    } else if (auto composite = dyn_cast<Composite>(op); composite && op->hasTrait<Pointwise>()) {
      differentiateDecomposition(composite);
    } else if (auto branch = dyn_cast<IfOp>(op)) {
      differentiate(branch);
    } else if (auto scan = dyn_cast<ScanOp>(op)) {
      differentiate(scan);
    } else if (auto loop = dyn_cast<WhileOp>(op)) {
      differentiate(loop);
    } else if (auto custom = dyn_cast<CustomGradientOp>(op)) {
      differentiate(custom);
    } else {
      return op->emitOpError("has no derivative; stop the gradient before it");
    }
    if (refused_) return failure();
  }
  return success();
}

LogicalResult Backward::run(ArrayRef<Operation *> ops, ValueRange outputs, ValueRange gradients) {
  for (Operation *op : ops) markActive(op, active_);
  return propagate(ops, outputs, gradients);
}

Value Backward::total(Value value) {
  const auto found = parts_.find(value);
  if (found == parts_.end()) return {};
  if (!finished_.insert(value).second) return found->second.front();
  Value gradient = sum(found->second);
  for (NameOp name : namesOf(value)) {
    if (const auto limits = name.getClipError()) {
      const Expr raised = maximum(b.dense(gradient), b(unit_) * limits->front());
      gradient = minimum(raised, b(unit_) * limits->back());
    }
  }
  found->second = {gradient};
  return gradient;
}

Value Backward::sum(ArrayRef<Value> parts) {
  // Trainers join the entries of their samples, but each has all the others: the two cannot mix.
  const bool sparse = llvm::all_of(ValueRange(parts).getTypes(), [&](Type type) {
    return isa<SparseType>(type) && isPerSample(type) == isPerSample(parts.front().getType());
  });
  if (sparse && parts.size() > 1) return b.apply<SparseAddOp>(parts);
  if (const Value joined = joinSlices(b, parts)) return joined;
  Value result = parts.front();
  for (const Value part : parts.drop_front()) result = b.dense(result) + b.dense(part);
  return result;
}

Expr Backward::of(Value result) {
  const Value gradient = total(result);
  return gradient ? b.dense(gradient) : b.constant(0, gradientTypeOf(result));
}

void Backward::add(Value operand, Value gradient) {
  if (!active_.contains(operand)) return;
  if (denseType(gradient.getType()) != gradientTypeOf(operand)) gradient = b.sumAll(gradient);
  parts_[operand].push_back(gradient);
}

void Backward::differentiateDecomposition(Composite op) {
  SmallVector<Value> gradients;
  for (const Value result : op->getResults()) gradients.push_back(of(result));
  llvm::MapVector<Value, Value> recalled;
  mlir::IRMapping copies;
  for (const Value operand : op->getOperands()) {
    if (!active_.contains(operand) || recalled.contains(operand)) continue;
    const Value copy = recalled[operand] = b.apply<RecallOp>(operand);
    copies.map(operand, copy);
    active_.insert(copy);
  }
  Operation *again = b.clone(*op, copies);
  const SmallVector<Value> outputs = cast<Composite>(again).decompose(b);
  const SmallVector<Operation *> ops(llvm::make_pointer_range(
      llvm::make_range(std::next(again->getIterator()), b.getInsertionPoint())));
  again->erase();
  Backward inner(b, active_, unit_);
  if (failed(inner.run(ops, outputs, gradients))) refuse();
  for (const auto &[operand, copy] : recalled) {
    if (const Value gradient = inner.total(copy)) add(operand, gradient);
  }
}

}  // namespace fleet::passes
