#include "ir/builder.h"
#include "ir/inference.h"

namespace fleet::ir {

void CombineOp::differentiate(Pullback &p) {
  if (getKind() == Reduction::Sum) p.add(getInput(), p.of(*this));
}

void FanOutOp::differentiate(Pullback &p) {
  p.add(getInput(), p.b.apply<CombineOp>(Reduction::Sum, p.of(*this)));
}

void HandOverOp::differentiate(Pullback &p) {
  p.add(getInput(), p.b.apply<HandOverOp>(p.of(*this), getTarget(), getSource()));
}

LogicalResult MicroBatchesOp::verifyRegions() {
  constexpr uint64_t kMostParts = 4096;
  if (getInFlight() > getCount() || getCount() > kMostParts)
    return emitOpError("needs at most ")
           << kMostParts << " parts, and no more than those in flight";
  const auto hasRows = [](Value input) {
    return !shapeOf(input).empty() && shapeOf(input)[0] == Dim::Batch;
  };
  if (!llvm::all_of(getInputs(), hasRows) ||
      !llvm::equal(getInputs().getTypes(), getBody()->getArgumentTypes()))
    return emitOpError("needs inputs with a row for each sample, and an argument for each");
  if (!llvm::hasSingleElement(getBody()->getOps<TurnOp>()))
    return emitOpError("needs one 'fleet.turn'");
  for (Operation &op : *getBody()) {
    for (Value value : valuesUsedBy(&op)) {
      if (value.getParentBlock() != getBody() && isPerSample(value.getType()))
        return op.emitOpError("takes the samples of the whole batch into a micro-batch");
    }
  }
  return success();
}

void FleetDialect::addMeshOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/mesh_ops.cpp.inc"
      >();
}

}  // namespace fleet::ir

#define GET_OP_CLASSES
#include "ir/mesh_ops.cpp.inc"
