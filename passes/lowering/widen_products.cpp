#include "passes/lowering/algorithms.h"
#include "passes/lowering/halves.h"
#include "passes/lowering/target.h"

namespace fleet::passes {

#define GEN_PASS_DEF_WIDENPRODUCTS
#include "passes/passes.h.inc"

namespace {

struct WidenProducts : impl::WidenProductsBase<WidenProducts> {
  void runOnOperation() override {
    const FailureOr<Target> target = targetOf(getOperation());
    if (failed(target)) return signalPassFailure();
    const auto elementOf = [](Operation *op) { return typeOf(op->getOperand(0)).getElementType(); };
    SmallVector<Operation *> narrow;
    getOperation().walk([&](Operation *op) {
      if ((isa<MatmulOp>(op) || isConvolution(op)) && !target->multiplies(elementOf(op)))
        narrow.push_back(op);
    });
    if (narrow.empty()) return;
    mlir::emitWarning(getOperation().getLoc())
        << "the code is for " << target->cpu.name << ", and this processor cannot multiply "
        << elementOf(narrow.back())
        << ": values are rounded to it but multiplied as f32, which is no faster than f32";
    for (Operation *op : narrow) {
      widenProduct(op);
      hoistAround(op);
    }
  }
};

}  // namespace
}  // namespace fleet::passes
