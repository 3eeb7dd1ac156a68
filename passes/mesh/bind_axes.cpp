#include "ir/sharding_rule.h"
#include "passes/analysis/gradients.h"
#include "passes/analysis/sums.h"
#include "passes/mesh/cuts.h"

namespace fleet::passes {

#define GEN_PASS_DEF_BINDAXES
#include "passes/passes.h.inc"

namespace {

/// Makes each sum over samples cover only the trainers whose samples differ.
void bindReplicas(FuncOp main, const Mesh &mesh) {
  main.walk([&](Operation *op) {
    if (!isa<SumTermsOp, AllReduceOp, AllGatherOp>(op) || mesh.replicas() == mesh.trainers())
      return;
    if (mesh.replicas() > 1)
      return op->setAttr("group", mlir::FlatSymbolRefAttr::get(op->getContext(), kReplicasAxis));
    bypass(op);
    op->erase();
  });
}

void bindMarks(FuncOp main) {
  int count = 0;
  main.walk([&](Operation *op) {
    if (!isa<CombineOp, FanOutOp>(op)) return;
    Value result = op->getOperand(0);
    if (auto combine = dyn_cast<CombineOp>(op)) {
      Builder b(op);
      result =
          b.apply<AllReduceOp>(combine.getKind(), kTensorAxis,
                               b.getStrArrayAttr({"combine_" + std::to_string(count++)}), result);
    }
    op->getResult(0).replaceAllUsesWith(result);
    op->erase();
  });
}

/// The optimizer has made its state in the shape of each part, and takes norms of parts.
LogicalResult bindUpdate(FuncOp main) {
  VarIndex vars;
  llvm::StringMap<int> counts;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(*main.getBody()))) {
    const Tags tags = Tags::of(op);
    VarOp parameter =
        tags.isUpdate() && tags.serves ? vars.find(op, tags.serves.getValue()) : nullptr;
    if (!parameter || !parameter->hasAttr(kCutsAttr)) continue;
    if (VarOp state = isa<WriteOp>(op) ? vars.find(op, accessedVar(op)) : nullptr;
        state && state.getType() == parameter.getType()) {
      for (const StringRef name : {kCutsAttr, kWholeAttr})
        state->setAttr(name, parameter->getAttr(name));
    }
    const auto refuse = [&] {
      return op->emitOpError("needs all of @")
             << parameter.getName() << ", which tensor_parallel divides";
    };
    auto reduce = dyn_cast<ReduceOp>(op);
    if (!reduce) {
      if (isa<HasShardingRule>(op) && !treatsElementsAlike(op) &&
          llvm::is_contained(op->getOperandTypes(), parameter.getType()))
        return refuse();
      continue;
    }
    if (reduce.getType().getRank() == 0) {
      completeOver(kTensorAxis, reduce.getKind(), reduce,
                   parameter.getName() + ".reduce_" + llvm::Twine(counts[parameter.getName()]++));
      continue;
    }
    const auto cut = cast<CutAttr>(parameter->getAttrOfType<mlir::ArrayAttr>(kCutsAttr)[0]);
    if (cut.getOuter() > 1 || llvm::is_contained(reduce.getDims(), 0)) return refuse();
  }
  if (NameOp overflow = findLabel(*main.getBody(), kOverflow))
    completeOver(kTensorAxis, Reduction::Sum, overflow.getValue(), kOverflow);
  return success();
}

struct BindAxes : impl::BindAxesBase<BindAxes> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    const auto found = meshAndMainAt(module, Stage::Replicated, getArgument());
    if (failed(found)) return signalPassFailure();
    auto [mesh, main] = *found;
    bindReplicas(main, mesh);
    eraseDeadOps(module);
    bindMarks(main);
    if (mesh.tensor() > 1 && failed(bindUpdate(main))) signalPassFailure();
  }
};

}  // namespace
}  // namespace fleet::passes
