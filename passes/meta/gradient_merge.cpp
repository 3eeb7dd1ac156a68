#include "ir/payload.h"
#include "passes/analysis/gradients.h"
#include "passes/training/means.h"
#include "passes/training/update.h"
#include "runtime/plan/names.h"

namespace fleet::passes {

#define GEN_PASS_DEF_GRADIENTMERGE
#include "passes/passes.h.inc"

namespace {

bool belongsToUpdate(Operation &op) {
  const Tags tags = Tags::of(&op);
  return tags.isUpdate() || tags.role == OpRole::Rpc;
}

/// The name is the same for any number of trainers and devices, so that a job of another size can
/// take over an open window.
std::string nameOfGradient(Value value) {
  Operation *source = value.getDefiningOp();
  mlir::FlatSymbolRefAttr serves = Tags::of(source).serves;
  if (!serves) return gradientName("");
  // A loop's tag names only one of the parameters that it has gradients for.
  if (source->getNumRegions() == 0) return gradientName(serves.getValue());
  for (mlir::OpOperand &use : value.getUses()) {
    Operation *user = use.getOwner();
    if (const ArrayRef<Attribute> payloads = payloadsOf(user); !payloads.empty())
      return payloadName(payloads[use.getOperandNumber()]).str();
    if (const auto own = Tags::of(user).serves) serves = own;
  }
  return gradientName(serves.getValue());
}

/// Moves one role's update, and the communication that serves it, under a conditional.
class Merge {
 public:
  Merge(RoleOp role, int64_t steps, bool average)
      : main_(*findFunc(role, kMain).getBody()),
        b_(&main_, role.getLoc(), {.role = OpRole::Backward}),
        steps_(static_cast<double>(steps)),
        average_(average && role.getGroup() == kTrainers) {}

  LogicalResult run() {
    if (average_) chooseWeighing();
    // A hybrid server or the stage of a pipeline may have nothing to update.
    if (llvm::none_of(main_, belongsToUpdate)) return success();
    findDeferred();
    if (failed(dropOtherUses())) return failure();

    b_.setInsertionPointAfter(deferred_.back());
    const Expr hasSamples = compare(b_.extent(Dim::GlobalBatch), Predicate::Gt, 0.0);
    const VarOp taken =
        accumulate("@MERGED_STEPS@", b_.select(hasSamples, 1.0, 0.0), Purpose::WindowSteps);
    if (failed(accumulateInputs(hasSamples))) return failure();

    // A step without samples closes the window early.
    const Expr due = compare(b_.read(taken), Predicate::Ge, b_.select(hasSamples, steps_, 1.0));
    b_.branch(due, [&] { return applyUpdate(); }, [] { return SmallVector<Value>(); });
    return success();
  }

 private:
  /// Takes what `fleet-find-means` has found, or else the declared count, or else the samples.
  void chooseWeighing() {
    weighing_ = Weighing::take(main_);
    if (!weighing_.weight) {
      const auto label =
          main_.getParentOp()->getParentOfType<ModuleOp>()->getAttrOfType<mlir::StringAttr>(
              kCountAttr);
      NameOp count = label ? findLabel(main_, label) : nullptr;
      b_.setInsertionPoint(count ? count : &main_.front());
      weighing_ = Weighing::byCount(
          b_, count ? b_.toFloats(b_.reshape(count.getValue(), {})) : b_.extent(Dim::GlobalBatch));
    }
    // Error clipping sees the gradients that one batch of the window's size would have.
    NameOp seed = findLabel(main_, kSeedGradient);
    if (!seed || weighing_.isPlainSum()) return;
    changeSeed(seed, [&](Builder &b, Value old) { return b(old) / steps_; });
    b_.setInsertionPointAfterValue(weighing_.weight);
    weighing_.weight = b_(weighing_.weight) * steps_;
  }

  bool isDeferred(Operation *op) const {
    return deferred_.contains(main_.findAncestorOpInBlock(*op));
  }

  void findDeferred() {
    for (Operation &op : main_) {
      const auto isOfWindow = [&](Value value) {
        return ofWindow_.contains(value.getDefiningOp());
      };
      if (!belongsToUpdate(op) && !isa<NameOp>(op) &&
          (isa<WindowSumOp>(op) || llvm::any_of(valuesUsedBy(&op), isOfWindow)))
        ofWindow_.insert(&op);
    }
    for (Operation &op : llvm::reverse(main_)) {
      const auto waits = [&](Operation *user) { return isDeferred(user); };
      const auto canWait = [&](Operation *user) { return isDeferred(user) || isa<NameOp>(user); };
      // The stages of a pipeline must all decide alike, though only some may need the result.
      auto total = dyn_cast<AllReduceOp>(op);
      const bool servesUpdate = total && total.getGroup() != kStagesAxis &&
                                llvm::any_of(op.getUsers(), waits) &&
                                llvm::all_of(op.getUsers(), canWait);
      if (belongsToUpdate(op) || ofWindow_.contains(&op) || servesUpdate) deferred_.insert(&op);
    }
    deferred_ = llvm::SetVector<Operation *>(deferred_.rbegin(), deferred_.rend());
  }

  /// What exists only in some steps cannot be fetched.
  LogicalResult dropOtherUses() {
    for (Operation *op : deferred_) {
      for (Operation *user : llvm::to_vector(op->getUsers())) {
        if (isDeferred(user)) continue;
        if (!isa<NameOp>(user)) return user->emitOpError("uses a value that gradient_merge defers");
        user->erase();
      }
    }
    return success();
  }

  VarOp accumulate(StringRef name, const Expr &term, Purpose purpose = Purpose::WindowSum) {
    VarOp var = declareState(b_, name, term.getType(), 0);
    var.setPurpose(purpose);
    b_.write(var, b_.read(var) + term);
    return accumulators_.emplace_back(var);
  }

  /// Adds up the operands of `fleet.window_sum`, and what the update takes from the step.
  LogicalResult accumulateInputs(Value hasSamples) {
    llvm::StringMap<int> counts;
    for (Operation *op : deferred_) {
      if (auto sum = dyn_cast<WindowSumOp>(op)) {
        sums_[sum] =
            accumulate(sum.getAccumulator(), b_.select(hasSamples, b_(sum.getInput()), 0.0));
      }
      if (ofWindow_.contains(op)) continue;
      for (const Value value : valuesUsedBy(op)) {
        if (isDeferred(value.getDefiningOp()) || gradients_.contains(value)) continue;
        const auto type = dyn_cast<RankedTensorType>(value.getType());
        if (!type || !type.hasStaticShape() || !type.getElementType().isF32()) {
          return op->emitOpError("takes a value of ")
                 << value.getType() << ", which gradient_merge cannot add up";
        }
        const std::string stem = nameOfGradient(value) + "@MERGED";
        const int number = counts[stem]++;
        const Expr share = average_ ? weighing_.weigh(b_, value) : b_(value);
        gradients_[value] = accumulate(number == 0 ? stem : stem + std::to_string(number),
                                       b_.select(hasSamples, share, 0.0));
      }
    }
    return success();
  }

  SmallVector<Value> applyUpdate() {
    Block *branch = b_.getBlock();
    for (Operation *op : deferred_) op->moveBefore(branch, branch->end());
    for (const VarOp var : accumulators_) b_.write(var, b_.constant(0, VarOp(var).getType()));

    const mlir::OpBuilder::InsertionGuard guard(b_);
    b_.setInsertionPointToStart(branch);
    if (average_ && !weighing_.isPlainSum()) b_.setInsertionPointAfterValue(weighing_.divisor);
    for (auto [value, sum] : gradients_) {
      const Expr merged = average_ ? weighing_.divide(b_.read(sum)) : b_.read(sum);
      value.replaceUsesWithIf(merged, [&](mlir::OpOperand &use) {
        Operation *user = branch->findAncestorOpInBlock(*use.getOwner());
        return user != nullptr && !ofWindow_.contains(user);
      });
    }
    for (auto [op, sum] : sums_) {
      b_.setInsertionPoint(op);
      op.replaceAllUsesWith(Value(b_.read(sum)));
      op.erase();
    }
    return {};
  }

  Block &main_;
  Builder b_;
  double steps_;
  bool average_;
  Weighing weighing_;
  DenseSet<Operation *> ofWindow_;  ///< Each `fleet.window_sum`, and what follows until the update.
  llvm::SetVector<Operation *> deferred_;
  llvm::MapVector<WindowSumOp, VarOp> sums_;
  llvm::MapVector<Value, VarOp> gradients_;
  SmallVector<VarOp> accumulators_;
};

/// Turns a number of steps into that of their windows, which schedules count.
void countWindows(ReadOp steps, int64_t window) {
  llvm::SmallVector<mlir::OpOperand *> uses(llvm::make_pointer_range(steps->getUses()));
  Builder b(steps);
  b.setInsertionPointAfter(steps);
  const auto size = static_cast<double>(window);
  const Expr windows = b.floor((b(steps) + (size - 1)) / size);
  for (mlir::OpOperand *use : uses) use->set(windows);
}

struct GradientMerge : impl::GradientMergeBase<GradientMerge> {
  using GradientMergeBase::GradientMergeBase;

  void runOnOperation() override {
    if (failed(merge())) signalPassFailure();
  }

  LogicalResult merge() {
    ModuleOp module = getOperation();
    constexpr int64_t kMostSteps = 1 << 20;
    if (module.getOps<RoleOp>().empty() || steps < 1 || steps > kMostSteps) {
      return mlir::emitError(module.getLoc())
             << "gradient_merge needs the result of fleet-split-roles, and k_steps from 1 to "
             << kMostSteps;
    }
    const auto stop = [](Operation *op) { return mlir::WalkResult(failure(belongsToUpdate(*op))); };
    if (!module.walk(stop).wasInterrupted())
      return mlir::emitError(module.getLoc(), "gradient_merge found no update to defer");
    module.walk([&](ReadOp read) {
      if (read.getVar() == StringRef(plan::kDecaySteps)) countWindows(read, steps);
    });
    for (RoleOp role : module.getOps<RoleOp>()) {
      // An asynchronous server sees only the merged gradients.
      if (role.getGroup() == kServers && module->hasAttr(kAsyncAttr)) continue;
      if (failed(Merge(role, steps, average).run())) return failure();
    }
    module->setAttr(kClosingStepAttr, mlir::UnitAttr::get(&getContext()));
    return success();
  }
};

}  // namespace
}  // namespace fleet::passes
