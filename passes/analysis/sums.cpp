#include "passes/analysis/sums.h"

#include "passes/analysis/gradients.h"

namespace fleet::passes {

Value termOf(Builder &b, Value whole) {
  Operation *producer = whole.getDefiningOp();
  // A pass or a person may have lowered the sum already.
  auto total = dyn_cast<AllReduceOp>(producer);
  const bool isLowered = total ? total.getKind() == Reduction::Sum && total.getRing() == 0
                               : isa<AllGatherOp>(producer);
  if (isa<SumTermsOp>(producer) || isLowered)
    return producer->getOperand(cast<mlir::OpResult>(whole).getResultNumber());
  const auto trainers = static_cast<double>(findGroup(producer, kTrainers).getLockstepSize());
  if (trainers == 1) return whole;
  return changeElements(b, whole, [&](const Expr &elements) { return elements / trainers; });
}

void bypass(Operation *collective) {
  Builder b(collective);
  for (auto [result, operand] :
       llvm::zip_equal(collective->getResults(), collective->getOperands()))
    result.replaceAllUsesWith(
        isa<SparseType>(result.getType()) ? operand : b.assume(operand, shapeOf(result)));
}

void eraseIfOnlyNamed(SumTermsOp sum) {
  if (!llvm::all_of(sum->getUsers(), llvm::IsaPred<NameOp>)) return;
  for (Operation *name : llvm::to_vector(sum->getUsers())) name->erase();
  sum.erase();
}

void lowerSumsToCollectives(Operation *root) {
  root->walk([](SumTermsOp sum) {
    Builder b(sum);
    sum->replaceAllUsesWith(sum.decompose(b));
    sum.erase();
  });
}

}  // namespace fleet::passes
