#include "passes/analysis/gradients.h"
#include "passes/analysis/optimizers.h"
#include "passes/training/backward.h"
#include "passes/training/means.h"

namespace fleet::passes {

#define GEN_PASS_DEF_AUTODIFF
#include "passes/passes.h.inc"

namespace {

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
    dropCustomGradients(getOperation());
    eraseDeadOps(getOperation());
    return success();
  }

  /// Differentiates the loss, or one `mean` of it. The forward pass ends before `seed`.
  LogicalResult addBackward(MinimizeOp minimize, const OptimizerEntry &optimizer, Value loss,
                            Value seed, Value unit, mlir::IntegerAttr mean) {
    Block &main = *minimize->getBlock();
    const SmallVector<Operation *> forward(llvm::make_pointer_range(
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
    eraseReplacedScans(main.getParentOp());
    return success();
  }
};

}  // namespace

}  // namespace fleet::passes
