#include "passes/mesh/cuts.h"

#include "passes/analysis/gradients.h"

namespace fleet::passes {

FailureOr<Mesh> meshOf(ModuleOp module, StringRef pass) {
  if (const std::optional<Mesh> mesh = Mesh::of(module)) return *mesh;
  return mlir::emitError(module.getLoc()) << pass << " needs the result of fleet-declare-mesh";
}

FailureOr<std::pair<Mesh, FuncOp>> meshAndMainAt(ModuleOp module, Stage stage, StringRef pass) {
  const FailureOr<Mesh> mesh = meshOf(module, pass);
  if (failed(mesh)) return failure();
  const FailureOr<FuncOp> main = mainAt(module, stage, pass);
  if (failed(main)) return failure();
  return std::pair(*mesh, *main);
}

int64_t sizeOfAxis(Operation *user, StringRef axis) {
  GroupOp group = findGroup(user, axis);
  return group ? group.getSizeAttr().getInt() : 1;
}

Expr coordinateOn(Builder &b, StringRef axis) {
  GroupOp group = findGroup(b.getBlock()->getParentOp(), axis);
  const auto size = static_cast<double>(group.getSize());
  const auto stride = static_cast<double>(group.getStride().value_or(1));
  // The half keeps each quotient away from the whole number that rounding could take it below.
  const Expr rank = b.extent(Dim::Rank) + 0.5;
  const Expr turns = b.floor(rank / (stride * size));
  return b.toIndices(b.floor(rank / stride) - turns * size);
}

void completeOver(StringRef axis, Reduction kind, Value value, const llvm::Twine &name) {
  Builder b(value.getDefiningOp());
  b.setInsertionPointAfterValue(value);
  auto total = b.make<AllReduceOp>(kind, axis, b.getStrArrayAttr({name.str()}), value);
  value.replaceAllUsesExcept(total.getResult(0), total);
}

Expr padForCut(Builder &b, Value whole, CutAttr cut) {
  const int64_t ranks = sizeOfAxis(b.getBlock()->getParentOp(), cut.getAxis());
  const int64_t chunk = cut.getChunk() * cut.getInner();
  const int64_t filled = cut.getExtent() * cut.getInner();
  Expr rows = b.reshape(whole, {cut.getOuter(), filled});
  if (filled < ranks * chunk) {
    const Type padding =
        tensorType({cut.getOuter(), ranks * chunk - filled}, typeOf(whole).getElementType());
    rows = b.concat({rows, b.constant(0, padding)}, 1);
  }
  return b.reshape(rows, {cut.getOuter(), ranks, chunk});
}

Expr partOf(Builder &b, Value whole, CutAttr cut, ArrayRef<Extent> shape) {
  const Expr own = b.expand(coordinateOn(b, cut.getAxis()), {cut.getOuter(), 1}, {});
  return b.reshape(b.take(padForCut(b, whole, cut), own), shape);
}

void cutVariable(VarOp var, CutAttr cut, ArrayRef<Extent> shape) {
  Builder declaration(var);
  SmallVector<Attribute> cuts;
  if (const auto earlier = var->getAttrOfType<mlir::ArrayAttr>(kCutsAttr)) {
    llvm::append_range(cuts, earlier);
  } else {
    var->setAttr(kWholeAttr, var.getTypeAttr());
  }
  cuts.push_back(cut);
  var->setAttr(kCutsAttr, declaration.getArrayAttr(cuts));
  var.setType(tensorType(shape, var.getType().getElementType()));
  for (WriteOp write : findFunc(var->getParentOp(), kStartup).getOps<WriteOp>()) {
    if (write.getVarAttr().getAttr() != var.getSymNameAttr()) continue;
    Builder b(write);
    auto constant = write.getValue().getDefiningOp<ConstantOp>();
    write.getValueMutable().set(constant && constant.getValue() == 0
                                    ? b.constant(0, var.getType())
                                    : partOf(b, write.getValue(), cut, shape));
  }
}

DenseSet<Operation *> findNeeded(Block &main) {
  DenseSet<Operation *> needed;
  for (Operation &op : llvm::reverse(main)) {
    auto name = dyn_cast<NameOp>(op);
    const bool isRoot = name ? denseType(name.getValue().getType()).getRank() == 0
                             : !mlir::wouldOpBeTriviallyDead(&op);
    if (!isRoot && !needed.contains(&op)) continue;
    needed.insert(&op);
    for (const Value value : valuesUsedBy(&op)) needed.insert(value.getDefiningOp());
  }
  return needed;
}

bool touchesSamples(Operation *op) {
  const auto hasSamples = [](Value value) { return isPerSample(value.getType()); };
  return llvm::any_of(op->getResults(), hasSamples) || llvm::any_of(valuesUsedBy(op), hasSamples);
}

}  // namespace fleet::passes
