#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"
#include "passes/passes.h"

namespace fleet::passes {

#define GEN_PASS_DEF_MERGEEQUALOPS
#include "passes/passes.h.inc"

namespace {

struct MergeEqualOps : impl::MergeEqualOpsBase<MergeEqualOps> {
  void runOnOperation() override {
    const auto inner = mlir::StringAttr::get(&getContext(), "fleet.in_micro_batch");
    const auto visitInner = [&](llvm::function_ref<void(Operation *)> visit) {
      getOperation().walk([&](MicroBatchesOp loop) { loop.getRegion().walk(visit); });
    };
    visitInner([&](Operation *op) { op->setAttr(inner, mlir::UnitAttr::get(&getContext())); });
    mlir::IRRewriter rewriter(&getContext());
    mlir::eliminateCommonSubExpressions(rewriter, getAnalysis<mlir::DominanceInfo>(),
                                        getOperation());
    visitInner([&](Operation *op) { op->removeAttr(inner); });
  }
};

}  // namespace
}  // namespace fleet::passes
