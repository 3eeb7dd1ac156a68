#include "passes/lowering/halves.h"

namespace fleet::passes {

#define GEN_PASS_DEF_WIDENPRODUCTS
#include "passes/passes.h.inc"

namespace {

struct WidenProducts : impl::WidenProductsBase<WidenProducts> {
  using WidenProductsBase::WidenProductsBase;

  void runOnOperation() override {
    Type emulated;
    getOperation().walk([&](Operation *op) {
      if (!isa<MatmulOp, Conv2dOp, Conv2dGradInputOp, Conv2dGradFilterOp>(op)) return;
      const Type element = typeOf(op->getOperand(0)).getElementType();
      if (element.isF32() || (element.isBF16() && keepBf16)) return;
      emulated = element;
      widenProduct(op);
    });
    if (!emulated) return;
    mlir::emitWarning(getOperation().getLoc())
        << "this processor cannot multiply " << emulated
        << ": values are rounded to it but multiplied as f32, which is no faster than f32";
  }
};

}  // namespace
}  // namespace fleet::passes
