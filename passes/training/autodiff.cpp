#include "passes/training/loss.h"

namespace fleet::passes {

#define GEN_PASS_DEF_AUTODIFF
#include "passes/passes.h.inc"

namespace {

using Ops = SmallVector<Operation *>;

bool readsParameter(Operation *op) {
  auto read = dyn_cast<ReadOp>(op);
  return read && findVar(op, read.getVar()).getKind() == VarKind::Parameter;
}

/// Whether a conditional around `read` may have written the variable by then.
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

/// Moves reads out of conditionals. Gradients leave a region through the values that it captures,
/// and a region that is computed again must not see what has been written since.
void hoistReads(Block &main) {
  main.walk([&](ReadOp read) {
    if (read->getBlock() != &main && !followsWrite(read)) {
      read->moveBefore(main.findAncestorOpInBlock(*read));
    }
  });
}

SmallVector<NameOp> namesOf(Value value) {
  SmallVector<NameOp> names;
  for (Operation *user : value.getUsers()) {
    if (auto name = dyn_cast<NameOp>(user)) names.push_back(name);
  }
  return names;
}

/// The backward pass of one block.
class Backward final : public Pullback {
 public:
  /// `active` holds the values that depend on a parameter. Limits on errors scale with `unit`.
  Backward(Builder &builder, DenseSet<Value> &active, Value unit)
      : Pullback(builder), active_(active), unit_(unit) {}

  /// Propagates the gradients of the `outputs` back through `ops`.
  LogicalResult run(const Ops &ops, ValueRange outputs, ValueRange gradients) {
    for (Operation *op : ops) markActive(op);
    for (auto [output, gradient] : llvm::zip_equal(outputs, gradients)) add(output, gradient);
    for (Operation *op : llvm::reverse(ops)) {
      const auto hasGradient = [&](Value result) { return parts_.contains(result); };
      if (isa<ReadOp>(op) || llvm::none_of(op->getResults(), hasGradient)) continue;
      b.loc = op->getLoc();
      if (auto rule = dyn_cast<Differentiable>(op)) {
        rule.differentiate(*this);
      } else if (auto branch = dyn_cast<IfOp>(op)) {
        differentiate(branch);
      } else {
        return op->emitOpError("has no derivative; stop the gradient before it");
      }
      if (refused_) return failure();
    }
    return success();
  }

  /// The whole gradient of `value`, sparse if all its parts are. Null if nothing reached it.
  Value total(Value value) {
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

  Value sum(ArrayRef<Value> parts) {
    // Trainers join the entries of their samples, but each has all the others: the two cannot mix.
    const bool sparse = llvm::all_of(ValueRange(parts).getTypes(), [&](Type type) {
      return isa<SparseType>(type) && isPerSample(type) == isPerSample(parts.front().getType());
    });
    if (sparse && parts.size() > 1) return b.apply<SparseAddOp>(parts);
    Value result = parts.front();
    for (const Value part : parts.drop_front()) result = b.dense(result) + b.dense(part);
    return result;
  }

  Expr of(Value result) override {
    const Value gradient = total(result);
    return gradient ? b.dense(gradient) : b.constant(0, result.getType());
  }

  void add(Value operand, Value gradient) override {
    if (!active_.contains(operand)) return;
    if (denseType(gradient.getType()) != operand.getType()) gradient = b.sumAll(gradient);
    parts_[operand].push_back(gradient);
  }

  void refuse() override { refused_ = true; }

 private:
  void markActive(Operation *op) {
    const auto isActive = [&](Value value) { return active_.contains(value); };
    bool dependsOnParameter = llvm::any_of(valuesUsedBy(op), isActive);
    op->walk([&](Operation *inner) { dependsOnParameter |= readsParameter(inner); });
    if (!dependsOnParameter) return;
    for (const Value result : op->getResults()) {
      const auto stops = [](NameOp name) { return name.getStopGradient(); };
      if (denseType(result.getType()).getElementType().isF32() &&
          llvm::none_of(namesOf(result), stops)) {
        active_.insert(result);
      }
    }
  }

  void differentiate(IfOp op) {
    op.walk([&](ReadOp read) {
      read.emitOpError("follows a write to ")
          << read.getVarAttr() << " in a conditional that the backward pass computes again; "
          << "use the written value instead";
      refuse();
    });
    if (refused_) return;
    const auto inputs = llvm::filter_to_vector(
        valuesUsedBy(op).getArrayRef(), [&](Value value) { return active_.contains(value); });
    SmallVector<Value> outputGradients;
    for (const Value output : op.getOutputs()) outputGradients.push_back(of(output));
    const auto through = [&](mlir::Region &region) {
      return differentiateAgain(region.front(), outputGradients, inputs);
    };
    IfOp backward = b.branch(
        op.getCondition(), [&] { return through(op.getThenRegion()); },
        [&] { return through(op.getElseRegion()); });
    for (auto [input, gradient] : llvm::zip_equal(inputs, backward.getOutputs())) {
      add(input, gradient);
    }
  }

  /// Computes `block` again, without its effects, and returns the gradients of `inputs`.
  SmallVector<Value> differentiateAgain(Block &block, ValueRange outputGradients,
                                        ArrayRef<Value> inputs) {
    mlir::IRMapping copies;
    Ops ops;
    for (Operation &op : block.without_terminator()) ops.push_back(b.clone(op, copies));
    SmallVector<Value> outputs;
    for (const Value output : block.back().getOperands()) {
      outputs.push_back(copies.lookupOrDefault(output));
    }
    Backward inner(b, active_, unit_);
    if (failed(inner.run(ops, outputs, outputGradients))) refuse();
    for (Operation *copy : ops) {
      copy->walk([&](Operation *op) {
        b.tags.applyTo(op);
        if (isa<NameOp, WriteOp>(op)) op->erase();
      });
    }
    // An input's own error clip applies once, outside, to the sum of all its parts.
    SmallVector<Value> gradients;
    for (const Value input : inputs) {
      const SmallVector<Value> parts = inner.parts_.lookup(input);
      gradients.push_back(parts.empty() ? b.constant(0, input.getType()) : b.dense(sum(parts)));
    }
    return gradients;
  }

  DenseSet<Value> &active_;
  Value unit_;
  DenseMap<Value, SmallVector<Value>> parts_;
  DenseSet<Value> finished_;
  bool refused_ = false;
};

/// It is apart from the seed: loss scaling changes both, but gradient merge only the seed.
Value makeErrorUnit(Builder &b) {
  const auto stopAtClip = [](NameOp name) {
    return mlir::WalkResult(success(!name.getClipError()));
  };
  if (!b.getBlock()->walk(stopAtClip).wasInterrupted()) return {};
  const Value unit = b.scalar(1);
  b.make<NameOp>(kErrorUnit, unit, false, nullptr);
  return unit;
}

struct Autodiff : impl::AutodiffBase<Autodiff> {
  void runOnOperation() override {
    if (failed(differentiate())) signalPassFailure();
  }

  LogicalResult differentiate() {
    MinimizeOp minimize = findMinimize(getOperation()).value_or(nullptr);
    if (!minimize) return failure();
    Block &main = *minimize->getBlock();
    if (!main.getOps<GradOp>().empty()) return minimize.emitOpError("is already differentiated");
    hoistReads(main);
    const Ops forward(
        llvm::make_pointer_range(llvm::make_range(main.begin(), minimize->getIterator())));

    Builder b(minimize);
    b.tags = {.role = OpRole::Backward};
    DenseSet<Value> active;
    const Value seed = b.scalar(1);
    b.make<NameOp>(kSeedGradient, seed, false, nullptr);
    Backward backward(b, active, makeErrorUnit(b));
    if (failed(backward.run(forward, minimize.getLoss(), seed))) return failure();

    llvm::MapVector<StringRef, SmallVector<Value>> parts;
    for (Operation *op : llvm::make_filter_range(forward, readsParameter)) {
      b.loc = op->getLoc();
      const Value gradient = backward.total(op->getResult(0));
      if (gradient) parts[cast<ReadOp>(op).getVar()].push_back(gradient);
    }
    if (parts.empty()) return minimize.emitOpError("has a loss that depends on no parameter");
    for (const auto &[var, gradients] : parts) {
      b.loc = findVar(minimize, var).getLoc();
      b.tags.serves = mlir::FlatSymbolRefAttr::get(&getContext(), var);
      b.setInsertionPoint(minimize);
      const Value gradient = backward.sum(gradients);
      b.tags.applyTo(gradient.getDefiningOp());
      b.setInsertionPointAfterValue(gradient);
      b.make<GradOp>(var, gradient);
    }
    eraseDeadOps(getOperation());
    return success();
  }
};

}  // namespace
}  // namespace fleet::passes
