#include "passes/analysis/gradients.h"

#include "passes/analysis/sums.h"

namespace fleet::passes {
namespace {

bool updates(Operation *op, StringRef parameter) {
  const Tags tags = Tags::of(op);
  return tags.isUpdate() && tags.serves && tags.serves.getValue() == parameter;
}

}  // namespace

NameOp findLabel(Block &block, StringRef label) {
  for (NameOp name : block.getOps<NameOp>()) {
    if (name.getLabel() == label) return name;
  }
  return {};
}

Value takeLabel(Block &block, StringRef label) {
  NameOp name = findLabel(block, label);
  if (!name) return {};
  const Value value = name.getValue();
  name.erase();
  return value;
}

void changeSeed(NameOp seed, llvm::function_ref<Value(Builder &, Value)> change) {
  Value old = seed.getValue();
  const SmallVector<mlir::OpOperand *> uses(llvm::make_pointer_range(old.getUses()));
  Builder b(seed);
  b.setInsertionPointAfterValue(old);
  const Value changed = change(b, old);
  for (mlir::OpOperand *use : uses) use->set(changed);
}

Value changeElements(Builder &b, Value gradient, llvm::function_ref<Value(const Expr &)> change) {
  if (!isa<SparseType>(gradient.getType())) return change(b(gradient));
  return b.apply<SparseReplaceOp>(gradient, change(b.apply<SparseValuesOp>(gradient)));
}

FailureOr<FuncOp> mainAt(ModuleOp module, Stage stage, StringRef pass) {
  static constexpr std::array kPlaces = {"before fleet-autodiff",
                                         "between fleet-autodiff and fleet-apply-optimizer",
                                         "between fleet-apply-optimizer and fleet-insert-allreduce",
                                         "between fleet-insert-allreduce and fleet-split-roles"};
  if (stageOf(module) == stage && findFunc(module, kStartup)) return findFunc(module, kMain);
  return mlir::emitError(module.getLoc())
         << pass << " must run " << kPlaces.at(static_cast<size_t>(stage));
}

llvm::SetVector<Value> gradientsOf(Block &main, StringRef parameter) {
  llvm::SetVector<Value> gradients;
  for (Operation &op : main) {
    if (!updates(&op, parameter)) continue;
    for (const Value value : valuesUsedBy(&op)) {
      if (!Tags::of(value.getDefiningOp()).isUpdate()) gradients.insert(value);
    }
  }
  return gradients;
}

void useLocalGradients(Block &main, StringRef parameter,
                       llvm::function_ref<Value(const Expr &)> local) {
  for (Value gradient : gradientsOf(main, parameter)) {
    Operation *producer = gradient.getDefiningOp();
    Builder b(producer);
    b.setInsertionPointAfter(producer);
    const auto uses = llvm::filter_to_vector(
        llvm::make_pointer_range(gradient.getUses()), [&](mlir::OpOperand *use) {
          return updates(main.findAncestorOpInBlock(*use->getOwner()), parameter);
        });
    const Value own = local(b(termOf(b, gradient)));
    for (mlir::OpOperand *use : uses) use->set(own);
    if (auto sum = dyn_cast<SumTermsOp>(producer)) eraseIfOnlyNamed(sum);
  }
}

void guardWrite(WriteOp write, Value condition) {
  // Leaving a few rows alone is far cheaper than choosing between two tables.
  if (auto scatter = write.getValue().getDefiningOp<ScatterOp>()) {
    Builder b(scatter);
    scatter.getRowsMutable().set(b.select(condition, b(scatter.getRows()), -1.0));
    return;
  }
  Builder b(write);
  // A read that is already there lets the update stay in place.
  Value old;
  for (Operation *op = write->getPrevNode(); op != nullptr && !old; op = op->getPrevNode()) {
    if (op->getAttr("var") != write.getVarAttr() && op->getNumRegions() == 0) continue;
    old = isa<ReadOp>(op) && Tags::of(op).isUpdate() == b.tags.isUpdate() ? op->getResult(0)
                                                                          : Value();
    break;
  }
  if (!old) old = b.read(findVar(write, write.getVar()));
  write.getValueMutable().set(b.select(condition, b(write.getValue()), b(old)));
}

void eraseWithUsers(Operation *op) {
  while (!op->use_empty())
    eraseWithUsers(op->getBlock()->findAncestorOpInBlock(**op->user_begin()));
  op->erase();
}

}  // namespace fleet::passes
