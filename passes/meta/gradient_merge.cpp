#include "passes/meta/gradients.h"
#include "passes/training/update.h"

namespace fleet::passes {

#define GEN_PASS_DEF_GRADIENTMERGE
#include "passes/passes.h.inc"

namespace {

/// Moves one role's update, and the communication that serves it, under a conditional.
class Merge {
 public:
  Merge(RoleOp role, int64_t steps, bool average)
      : main_(*findFunc(role, kMain).getBody()),
        b_(&main_, role.getLoc(), {.role = OpRole::Backward}),
        steps_(static_cast<double>(steps)),
        average_(average) {}

  LogicalResult run() {
    findDeferred();
    if (deferred_.empty())
      return mlir::emitError(b_.loc, "gradient_merge found no update to defer");
    if (failed(dropOtherUses())) return failure();
    // Error clipping sees the gradients that one batch of the window's size would have.
    NameOp seed = findLabel(main_, kSeedGradient);
    if (average_ && seed) changeSeed(seed, [&](Builder &b, Value old) { return b(old) / steps_; });

    b_.setInsertionPointAfter(deferred_.back());
    const Expr samples = b_.extent(Dim::GlobalBatch);
    const Expr hasSamples = compare(samples, Predicate::Gt, 0.0);
    const VarOp taken = accumulate("@MERGED_STEPS@", b_.select(hasSamples, 1.0, 0.0));
    const Expr terms = termsOfLoss(samples);
    const Expr weight = average_ && seed ? terms * steps_ : terms;
    if (failed(accumulateGradients(weight, hasSamples))) return failure();
    const VarOp total =
        average_ && !sums_.empty() ? accumulate("@MERGED_SAMPLES@", terms) : nullptr;

    // A step without samples closes the window early.
    const Expr due = compare(b_.read(taken), Predicate::Ge, b_.select(hasSamples, steps_, 1.0));
    b_.branch(due, [&] { return applyUpdate(taken, total); }, [] { return SmallVector<Value>(); });
    return success();
  }

 private:
  /// What the loss is a mean of.
  Expr termsOfLoss(const Expr &samples) {
    const auto label =
        main_.getParentOp()->getParentOfType<ModuleOp>()->getAttrOfType<mlir::StringAttr>(
            kCountAttr);
    NameOp count = label ? findLabel(main_, label) : nullptr;
    return count ? b_(count.getValue()) : samples;
  }

  bool isDeferred(Operation *op) const {
    return deferred_.contains(main_.findAncestorOpInBlock(*op));
  }

  void findDeferred() {
    for (Operation &op : llvm::reverse(main_)) {
      const Tags tags = Tags::of(&op);
      const auto waits = [&](Operation *user) { return isDeferred(user); };
      const auto canWait = [&](Operation *user) { return isDeferred(user) || isa<NameOp>(user); };
      const bool servesUpdate = isa<AllReduceOp>(op) && llvm::any_of(op.getUsers(), waits) &&
                                llvm::all_of(op.getUsers(), canWait);
      if (tags.isUpdate() || tags.role == OpRole::Rpc || servesUpdate) deferred_.insert(&op);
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

  VarOp accumulate(const llvm::Twine &name, const Expr &term) {
    const VarOp var = declareState(b_, name, term.getType(), 0);
    b_.write(var, b_.read(var) + term);
    return var;
  }

  LogicalResult accumulateGradients(const Expr &weight, Value hasSamples) {
    llvm::StringMap<int> counts;
    for (Operation *op : deferred_) {
      for (const Value value : valuesUsedBy(op)) {
        if (isDeferred(value.getDefiningOp()) || sums_.contains(value)) continue;
        const auto type = dyn_cast<RankedTensorType>(value.getType());
        if (!type || !type.hasStaticShape() || !type.getElementType().isF32()) {
          return op->emitOpError("takes a value of ")
                 << value.getType() << ", which gradient_merge cannot add up";
        }
        const mlir::FlatSymbolRefAttr serves = Tags::of(value.getDefiningOp()).serves;
        const std::string stem = gradientName(serves ? serves.getValue() : "") + "@MERGED";
        const int number = counts[stem]++;
        const Expr term = b_.select(hasSamples, average_ ? b_(value) * weight : b_(value), 0.0);
        sums_[value] = accumulate(number == 0 ? stem : stem + std::to_string(number), term);
      }
    }
    return success();
  }

  Expr takeAndClear(VarOp var) {
    cleared_.push_back(var);
    return b_.read(var);
  }

  SmallVector<Value> applyUpdate(VarOp taken, VarOp total) {
    cleared_.push_back(taken);
    const Value samples = total ? maximum(takeAndClear(total), 1.0) : Value();
    for (auto [value, sum] : sums_) {
      const Expr merged = samples ? takeAndClear(sum) / b_(samples) : takeAndClear(sum);
      value.replaceUsesWithIf(merged,
                              [&](mlir::OpOperand &use) { return isDeferred(use.getOwner()); });
    }
    for (Operation *op : deferred_) op->moveBefore(b_.getBlock(), b_.getBlock()->end());
    for (VarOp var : cleared_) b_.write(var, b_.constant(0, var.getType()));
    return {};
  }

  Block &main_;
  Builder b_;
  double steps_;
  bool average_;
  llvm::SetVector<Operation *> deferred_;
  llvm::MapVector<Value, VarOp> sums_;
  SmallVector<VarOp> cleared_;
};

struct GradientMerge : impl::GradientMergeBase<GradientMerge> {
  using GradientMergeBase::GradientMergeBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    constexpr int64_t kMostSteps = 1 << 20;
    if (module.getOps<RoleOp>().empty() || steps < 1 || steps > kMostSteps) {
      mlir::emitError(module.getLoc())
          << "gradient_merge needs the result of fleet-split-roles, and k_steps from 1 to "
          << kMostSteps;
      return signalPassFailure();
    }
    for (RoleOp role : module.getOps<RoleOp>()) {
      // An asynchronous server sees only the merged gradients, and a hybrid one may own nothing.
      if (role.getGroup() == kServers &&
          (module->hasAttr(kAsyncAttr) || findFunc(role, kMain).getBody()->empty())) {
        continue;
      }
      if (failed(Merge(role, steps, average).run())) return signalPassFailure();
    }
    module->setAttr(kClosingStepAttr, mlir::UnitAttr::get(&getContext()));
  }
};

}  // namespace
}  // namespace fleet::passes
