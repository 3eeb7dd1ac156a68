#include "passes/invariants.h"

namespace fleet::passes {

#define GEN_PASS_DEF_SIMPLIFYFORWARD
#include "passes/passes.h.inc"

namespace {

bool altersGradient(Operation *user) {
  auto name = dyn_cast<NameOp>(user);
  return name && (name.getStopGradient() || name.getClipError());
}

/// Whether a rewrite that bypasses `value` leaves it to its names alone.
bool isPrivate(Value value) {
  return llvm::none_of(value.getUsers(), altersGradient) &&
         llvm::count_if(value.getUsers(), [](Operation *user) { return !isa<NameOp>(user); }) == 1;
}

void fuseSoftmax(CrossEntropyOp loss) {
  auto softmax = loss.getInput().getDefiningOp<SoftmaxOp>();
  if (!softmax || llvm::any_of(softmax->getUsers(), altersGradient)) return;
  Builder b(loss);
  loss.replaceAllUsesWith(
      static_cast<Value>(b.apply<SoftmaxCrossEntropyOp>(softmax.getInput(), loss.getLabel())));
  loss.erase();
}

/// The max-pool of `x`, taken as early in the computation of `x` as possible.
Value poolEarly(Builder &b, Value x, WindowAttr window) {
  if (auto relu = x.getDefiningOp<ReluOp>(); relu && isPrivate(x)) {
    return b.apply<ReluOp>(poolEarly(b, relu.getInput(), window));
  }
  if (auto add = x.getDefiningOp<AddOp>(); add && isPrivate(x)) {
    auto bias = add.getRhs().getDefiningOp<ExpandOp>();
    if (bias && bias.getDims() == ArrayRef<int64_t>(window.getChannelDim()) &&
        add.getLhs().getType() == x.getType() && llvm::none_of(bias->getUsers(), altersGradient)) {
      const Expr pooled = b(poolEarly(b, add.getLhs(), window));
      return pooled + b.expand(bias.getInput(), pooled.shape(), bias.getDims());
    }
  }
  return b.apply<MaxPoolOp>(x, window);
}

struct SimplifyForward : impl::SimplifyForwardBase<SimplifyForward> {
  void runOnOperation() override {
    getOperation().walk(fuseSoftmax);
    getOperation().walk([](MaxPoolOp pool) {
      if (!pool.getPositions().use_empty()) return;
      Builder b(pool);
      pool.getOutput().replaceAllUsesWith(poolEarly(b, pool.getInput(), pool.getWindow()));
      pool.erase();
    });
    getOperation().walk([](ScanOp scan) {
      hoistInvariants(scan, [](Operation *op) {
        return llvm::none_of(op->getResultTypes(), [](Type type) { return isPerSample(type); });
      });
    });
    eraseDeadOps(getOperation());
  }
};

}  // namespace
}  // namespace fleet::passes
