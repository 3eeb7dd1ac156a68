#include "passes/analysis/gradients.h"

namespace fleet::passes {

#define GEN_PASS_DEF_SKIPOVERFLOW
#include "passes/passes.h.inc"

namespace {

struct SkipOverflow : impl::SkipOverflowBase<SkipOverflow> {
  void runOnOperation() override {
    FuncOp main = mainAt(getOperation(), Stage::Replicated, getArgument()).value_or(nullptr);
    if (!main) return signalPassFailure();
    NameOp overflow = findLabel(*main.getBody(), kOverflow);
    if (!overflow) return;
    Builder b(overflow);
    b.tags = {.role = OpRole::Optimize};
    const Value finite = compare(b(overflow.getValue()), Predicate::Eq, 0.0);
    main.walk([&](WriteOp write) {
      if (Tags::of(write).isUpdate()) guardWrite(write, finite);
    });
    overflow.erase();
  }
};

}  // namespace
}  // namespace fleet::passes
