#include "passes/analysis/invariants.h"
#include "passes/analysis/optimizers.h"
#include "passes/analysis/samples.h"

namespace fleet::passes {

#define GEN_PASS_DEF_SIMPLIFYFORWARD
#include "passes/passes.h.inc"

namespace {

bool altersGradient(Operation *user) {
  auto name = dyn_cast<NameOp>(user);
  return name && (name.getStopGradient() || name.getClipError() || isUsedByMinimize(name));
}

/// Whether a rewrite that bypasses `value` leaves it to its names alone.
bool isPrivate(Value value) {
  return llvm::none_of(value.getUsers(), altersGradient) &&
         llvm::count_if(value.getUsers(), [](Operation *user) { return !isa<NameOp>(user); }) == 1;
}

void fuseSoftmax(CrossEntropyOp loss) {
  auto softmax = loss.getInput().getDefiningOp<SoftmaxOp>();
  if (!softmax || softmax.getDim() || llvm::any_of(softmax->getUsers(), altersGradient)) return;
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

/// Dropout numbers its draws by sample, so its input must go through the samples only once.
void orderDropouts(ModuleOp module) {
  SampleLayout layout;
  SmallVector<std::pair<DropoutOp, int64_t>> unordered;
  module.walk([&](Operation *op) {
    auto dropout = dyn_cast<DropoutOp>(op);
    if (!layout.follow(op) || !dropout) return;
    if (const int64_t rounds = layout.roundsOf(dropout.getInput()).constant(); rounds > 1)
      unordered.emplace_back(dropout, rounds);
  });
  for (auto [op, rounds] : unordered) {
    Builder b(op);
    const Extents shape = shapeOf(op.getInput());
    Extents apart = {rounds, Dim::Batch, shape[0].divide(Extent(Dim::Batch) * rounds).value_or(0)};
    llvm::append_range(apart, llvm::drop_begin(shape));
    SmallVector<int64_t> order = otherDims({}, apart.size());
    std::swap(order[0], order[1]);
    const Value dropped =
        b.apply<DropoutOp>(b.transpose(b.reshape(op.getInput(), apart), order), op.getKey(),
                           op.getRate(), op.getUpscale(), op.getIsTest());
    op.replaceAllUsesWith(Value(b.reshape(b.transpose(dropped, order), shape)));
  }
}

struct SimplifyForward : impl::SimplifyForwardBase<SimplifyForward> {
  void runOnOperation() override {
    orderDropouts(getOperation());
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
