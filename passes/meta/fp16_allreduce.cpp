#include "ir/payload.h"
#include "passes/analysis/sums.h"
#include "passes/passes.h"

namespace fleet::passes {

#define GEN_PASS_DEF_FP16ALLREDUCE
#include "passes/passes.h.inc"

namespace {

struct Fp16AllReduce : impl::Fp16AllReduceBase<Fp16AllReduce> {
  void runOnOperation() override {
    lowerSumsToCollectives(getOperation());
    getOperation().walk([](AllReduceOp op) {
      if (op.getKind() == Reduction::Sum && llvm::all_of(op.getPayloads(), isGradient)) {
        op.setHalf(true);
      }
    });
  }
};

}  // namespace
}  // namespace fleet::passes
