#include "ir/batch_norm.h"
#include "passes/analysis/gradients.h"

namespace fleet::passes {

#define GEN_PASS_DEF_SYNCBATCHNORM
#include "passes/passes.h.inc"

namespace {

/// Spells batch norms out, so that their sums over the batch are ordinary reductions.
class Synchronizer {
 public:
  void visit(BatchNormOp op) {
    if (op.getIsTest()) return;
    Builder b(op);
    SmallVector<Value> results =
        normalizeBatch(b, op, momentsOf(b, op.getInput(), op.getEpsilon()));
    auto test = cast<BatchNormOp>(b.clone(*op));
    test.setIsTest(true);
    results[0] = b.apply<ByModeOp>(results[0], test.getOutput(), false);
    op.replaceAllUsesWith(results);
    op.erase();
  }

  void visit(BatchNormGradOp op) {
    Builder b(op);
    op.replaceAllUsesWith(differentiateBatch(b, op, momentsOf(b, op.getInput(), op.getEpsilon())));
    op.erase();
  }

 private:
  /// The backward pass shares the forward's, and so exchanges them no second time.
  Moments momentsOf(Builder &b, Value x, double epsilon) {
    const std::tuple key(b.getBlock(), x.getAsOpaquePointer(), epsilon);
    return known_.try_emplace(key, b, x, epsilon, Dim::GlobalBatch).first->second;
  }

  std::map<std::tuple<Block *, void *, double>, Moments> known_;
};

struct SyncBatchNorm : impl::SyncBatchNormBase<SyncBatchNorm> {
  void runOnOperation() override {
    const Stage stage =
        std::clamp(stageOf(getOperation()), Stage::Differentiated, Stage::Optimized);
    FuncOp main = mainAt(getOperation(), stage, getArgument()).value_or(nullptr);
    if (!main) return signalPassFailure();
    Synchronizer synchronizer;
    main.walk([&](Operation *op) {
      llvm::TypeSwitch<Operation *>(op).Case<BatchNormOp, BatchNormGradOp>(
          [&](auto norm) { synchronizer.visit(norm); });
    });
    eraseDeadOps(main);
  }
};

}  // namespace
}  // namespace fleet::passes
