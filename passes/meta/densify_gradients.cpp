#include "passes/analysis/gradients.h"
#include "passes/analysis/loss.h"

namespace fleet::passes {

#define GEN_PASS_DEF_DENSIFYGRADIENTS
#include "passes/passes.h.inc"

namespace {

struct DensifyGradients : impl::DensifyGradientsBase<DensifyGradients> {
  using DensifyGradientsBase::DensifyGradientsBase;

  void runOnOperation() override {
    MinimizeOp minimize = findMinimize(getOperation()).value_or(nullptr);
    if (!minimize) return signalPassFailure();
    for (GradOp gradient : minimize->getBlock()->getOps<GradOp>()) {
      if (!isa<SparseType>(gradient.getValue().getType())) continue;
      if (findVar(gradient, gradient.getVar()).getTable()) {
        mlir::emitError(gradient.getLoc())
            << strategy << " cannot be combined with is_distributed: it makes the gradient of "
            << gradient.getVarAttr() << " dense";
        return signalPassFailure();
      }
      gradient.getValueMutable().set(Builder(gradient).dense(gradient.getValue()));
    }
  }
};

}  // namespace
}  // namespace fleet::passes
