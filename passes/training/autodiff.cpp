#include "ir/op_properties.h"
#include "mlir/Transforms/RegionUtils.h"
#include "passes/analysis/gradients.h"
#include "passes/analysis/optimizers.h"
#include "passes/training/gradients_of.h"
#include "passes/training/means.h"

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

bool isFloat(Value value) {
  return isa<mlir::FloatType>(denseType(value.getType()).getElementType());
}

/// The gradient of a half float is kept in f32.
Type gradientTypeOf(Value value) {
  return isHalf(value) ? tensorType(shapeOf(value), mlir::Float32Type::get(value.getContext()))
                       : value.getType();
}

void activate(Value value, DenseSet<Value> &active) {
  const auto stops = [](NameOp name) { return name.getStopGradient(); };
  if (isFloat(value) && llvm::none_of(namesOf(value), stops)) active.insert(value);
}

/// The results of `ops` through which a gradient can flow to one of the `sources`.
DenseSet<Value> findActive(const Ops &ops, const DenseSet<Value> &sources,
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

/// The backward pass of one block.
class Backward final : public Pullback {
 public:
  /// `active` holds the values that depend on a parameter. Limits on errors scale with `unit`.
  Backward(Builder &builder, DenseSet<Value> &active, Value unit)
      : Pullback(builder), active_(active), unit_(unit) {}

  /// Propagates the gradients of the `outputs` back through `ops`.
  LogicalResult run(const Ops &ops, ValueRange outputs, ValueRange gradients) {
    for (Operation *op : ops) markActive(op, active_);
    return propagate(ops, outputs, gradients);
  }

  /// Does the same for ops whose active results are known.
  LogicalResult propagate(const Ops &ops, ValueRange outputs, ValueRange gradients) {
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
    if (const Value joined = joinSlices(b, parts)) return joined;
    Value result = parts.front();
    for (const Value part : parts.drop_front()) result = b.dense(result) + b.dense(part);
    return result;
  }

  Expr of(Value result) override {
    const Value gradient = total(result);
    return gradient ? b.dense(gradient) : b.constant(0, gradientTypeOf(result));
  }

  void add(Value operand, Value gradient) override {
    if (!active_.contains(operand)) return;
    if (denseType(gradient.getType()) != gradientTypeOf(operand)) gradient = b.sumAll(gradient);
    parts_[operand].push_back(gradient);
  }

  void refuse() override { refused_ = true; }

 private:
  /// Computes the decomposition again from copies of the operands, so that the forward pass stores
  /// none of the values inside it.
  void differentiateDecomposition(Composite op) {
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
    const Ops ops(llvm::make_pointer_range(
        llvm::make_range(std::next(again->getIterator()), b.getInsertionPoint())));
    again->erase();
    Backward inner(b, active_, unit_);
    if (failed(inner.run(ops, outputs, gradients))) refuse();
    for (const auto &[operand, copy] : recalled) {
      if (const Value gradient = inner.total(copy)) add(operand, gradient);
    }
  }

  /// The carried values of a scan that depend on a parameter at some step.
  DenseSet<Value> findActiveStates(ScanOp scan) const {
    DenseSet<Value> reached;
    const auto isReached = [&](Value value) {
      return active_.contains(value) || reached.contains(value);
    };
    const auto follow = [&](ValueRange sources, ValueRange arguments) {
      for (auto [source, argument] : llvm::zip_equal(sources, arguments)) {
        if (isReached(source) && isFloat(argument)) reached.insert(argument);
      }
    };
    follow(scan->getOperands(), scan.getBody()->getArguments());
    for (size_t known = -1; std::exchange(known, reached.size()) != reached.size();) {
      for (Operation &op : *scan.getBody()) {
        if (llvm::any_of(valuesUsedBy(&op), isReached))
          reached.insert_range(llvm::make_filter_range(op.getResults(), isFloat));
      }
      follow(scan.getYielded().carried, scan.getCarriedArguments());
    }
    return reached;
  }

  void differentiate(ScanOp op) {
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
    const DenseSet<Value> states = findActiveStates(op);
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
      return ScanValues{
          SmallVector<Value>(all.take_front(carried.size())),
          SmallVector<Value>(all.drop_front(carried.size()).drop_back(captured.size())),
          SmallVector<Value>(all.take_back(captured.size()))};
    });
    for (auto [operand, gradient] : llvm::zip_equal(operands, backward->getResults()))
      add(operand, gradient);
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

  /// Computes `block` again, without its effects, and returns the gradients of some of its
  /// `arguments` and then of the `inputs` that it takes from outside. `copies` must have its
  /// arguments.
  SmallVector<Value> differentiateAgain(Block &block, mlir::IRMapping &copies, ValueRange originals,
                                        ValueRange outputGradients, ValueRange arguments,
                                        ArrayRef<Value> inputs) {
    Ops ops;
    for (Operation &op : block.without_terminator()) ops.push_back(b.clone(op, copies));
    SmallVector<Value> outputs;
    for (const Value output : originals) outputs.push_back(copies.lookupOrDefault(output));
    for (const Value argument : arguments) activate(copies.lookup(argument), active_);
    Backward inner(b, active_, unit_);
    if (failed(inner.run(ops, outputs, outputGradients))) refuse();
    SmallVector<Value> gradients;
    for (const Value argument : arguments) gradients.push_back(inner.of(copies.lookup(argument)));
    for (Operation *copy : ops) {
      copy->walk([&](Operation *op) {
        b.tags.applyTo(op);
        if (isa<NameOp, WriteOp>(op)) op->erase();
      });
    }
    // An input's own error clip applies once, outside, to the sum of all its parts.
    for (const Value input : inputs) {
      const SmallVector<Value> parts = inner.parts_.lookup(input);
      gradients.push_back(parts.empty() ? b.constant(0, gradientTypeOf(input))
                                        : b.dense(sum(parts)));
    }
    return gradients;
  }

  DenseSet<Value> &active_;
  Value unit_;
  DenseMap<Value, SmallVector<Value>> parts_;
  DenseSet<Value> finished_;
  bool refused_ = false;
};

/// The unit of error clipping is apart from the seed: loss scaling changes both, but gradient merge
/// only the seed.
Value makeErrorUnit(Builder &b) {
  const auto stopAtClip = [](NameOp name) {
    return mlir::WalkResult(success(!name.getClipError()));
  };
  if (!b.getBlock()->walk(stopAtClip).wasInterrupted()) return {};
  const Value unit = b.scalar(1);
  b.make<NameOp>(kErrorUnit, unit, false, nullptr);
  return unit;
}

/// Lets the optimizers that need the same backward pass share it.
void joinEqualLosses(SmallVector<OptimizerEntry> &optimizers) {
  SmallVector<OptimizerEntry> joined;
  for (const OptimizerEntry &optimizer : optimizers) {
    auto *same = llvm::find_if(joined, [&](const OptimizerEntry &other) {
      return other.loss == optimizer.loss && other.stopped == optimizer.stopped;
    });
    if (same == joined.end()) {
      joined.push_back(optimizer);
    } else {
      same->parameters.insert_range(optimizer.parameters.keys());
    }
  }
  optimizers = std::move(joined);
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
    Builder b(minimize);
    b.tags = {.role = OpRole::Backward};
    const Value seed = b.scalar(1);
    b.make<NameOp>(kSeedGradient, seed, false, nullptr);
    const Value unit = makeErrorUnit(b);

    FailureOr<SmallVector<OptimizerEntry>> optimizers = optimizersOf(minimize);
    if (failed(optimizers)) return failure();
    joinEqualLosses(*optimizers);
    for (const OptimizerEntry &optimizer : *optimizers) {
      int64_t means = 0;
      for (NameOp part; (part = findLabel(main, meanName(means))); ++means) {
        if (failed(addBackward(minimize, optimizer, part.getValue(), seed, unit,
                               b.getI64IntegerAttr(means))))
          return failure();
      }
      if (means > 0) continue;
      const FailureOr<Value> loss = lossOf(minimize, optimizer);
      if (failed(loss) || failed(addBackward(minimize, optimizer, *loss, seed, unit, {})))
        return failure();
    }
    for (int64_t mean = 0; takeLabel(main, meanName(mean));) ++mean;
    if (main.getOps<GradOp>().empty())
      return minimize.emitOpError("has a loss that depends on no parameter");
    eraseDeadOps(getOperation());
    return success();
  }

  /// Differentiates the loss, or one `mean` of it. The forward pass ends before `seed`.
  LogicalResult addBackward(MinimizeOp minimize, const OptimizerEntry &optimizer, Value loss,
                            Value seed, Value unit, mlir::IntegerAttr mean) {
    Block &main = *minimize->getBlock();
    const Ops forward(llvm::make_pointer_range(
        llvm::make_range(main.begin(), seed.getDefiningOp()->getIterator())));
    Builder b(minimize);
    b.tags = {.role = OpRole::Backward};
    DenseSet<Value> reads;
    main.walk([&](ReadOp read) {
      if (optimizer.parameters.contains(read.getVar()) && readsParameter(read)) reads.insert(read);
    });
    DenseSet<Value> stopped;
    for (const StringRef name : optimizer.stopped) {
      const FailureOr<Value> value = valueNamed(main, name, minimize.getLoc());
      if (failed(value)) return failure();
      stopped.insert(*value);
    }
    DenseSet<Value> active = findActive(forward, reads, stopped);
    Backward backward(b, active, unit);
    if (failed(backward.propagate(forward, loss, seed))) return failure();

    llvm::MapVector<StringRef, SmallVector<Value>> parts;
    for (Operation *op : llvm::make_filter_range(forward, readsParameter)) {
      b.loc = op->getLoc();
      const Value gradient = backward.total(op->getResult(0));
      if (gradient) parts[cast<ReadOp>(op).getVar()].push_back(gradient);
    }
    for (const auto &[var, gradients] : parts) {
      b.loc = findVar(minimize, var).getLoc();
      b.tags.serves = mlir::FlatSymbolRefAttr::get(&getContext(), var);
      b.setInsertionPoint(minimize);
      const Value gradient = backward.sum(gradients);
      b.tags.applyTo(gradient.getDefiningOp());
      b.setInsertionPointAfterValue(gradient);
      b.make<GradOp>(var, gradient, mean);
    }
    main.walk([](ScanOp scan) {
      if (scan.getRegion().empty()) scan.erase();  // keep() has replaced it.
    });
    return success();
  }
};

}  // namespace

void markActive(Operation *op, DenseSet<Value> &active) {
  const auto isActive = [&](Value value) { return active.contains(value); };
  bool dependsOnParameter = llvm::any_of(valuesUsedBy(op), isActive);
  op->walk([&](Operation *inner) { dependsOnParameter |= readsParameter(inner); });
  if (!dependsOnParameter) return;
  for (const Value result : op->getResults()) activate(result, active);
}

FailureOr<SmallVector<Value>> buildGradients(Builder &b, const GradientRequest &request) {
  // The ops whose results the builder's place can see.
  Ops ops;
  for (Block *block = b.getBlock(); block != nullptr;) {
    Operation *owner = block->getParentOp();
    Ops own;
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
  for (Operation *op : ops) {
    if (isa<ScanOp>(op) && op->getRegion(0).empty()) op->erase();  // keep() has replaced it.
  }
  if (failed(status)) return failure();
  return gradients;
}

void hoistReads(Block &main) {
  main.walk([&](ReadOp read) {
    if (read->getBlock() != &main && !followsWrite(read)) {
      read->moveBefore(main.findAncestorOpInBlock(*read));
    }
  });
}

}  // namespace fleet::passes
