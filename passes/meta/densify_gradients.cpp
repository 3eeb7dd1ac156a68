#include "passes/meta/gradients.h"
#include "passes/training/loss.h"

namespace fleet::passes {

#define GEN_PASS_DEF_DENSIFYGRADIENTS
#include "passes/passes.h.inc"

namespace {

struct DensifyGradients : impl::DensifyGradientsBase<DensifyGradients> {
  using DensifyGradientsBase::DensifyGradientsBase;

  void runOnOperation() override {
    MinimizeOp minimize = findMinimize(getOperation()).value_or(nullptr);
    if (!minimize) return signalPassFailure();
    const auto optimizer = minimize.getSettings().getAs<mlir::DictionaryAttr>("optimizer");
    const auto lazy = optimizer ? optimizer.getAs<mlir::BoolAttr>("lazy_mode") : nullptr;
    for (GradOp gradient : minimize->getBlock()->getOps<GradOp>()) {
      if (!isa<SparseType>(gradient.getValue().getType())) continue;
      const bool isTable = findVar(gradient, gradient.getVar()).getTable().has_value();
      if (isTable || (lazy && lazy.getValue())) {
        mlir::emitError(gradient.getLoc())
            << strategy << " cannot be combined with " << (isTable ? "is_distributed" : "lazy_mode")
            << ": it makes the gradient of " << gradient.getVarAttr() << " dense";
        return signalPassFailure();
      }
      gradient.getValueMutable().set(Builder(gradient).dense(gradient.getValue()));
    }
  }
};

}  // namespace
}  // namespace fleet::passes
