#include "ir/program.h"

#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/RegionUtils.h"

namespace fleet::ir {

Tags Tags::of(Operation *op) {
  Tags tags{.serves = op->getAttrOfType<mlir::FlatSymbolRefAttr>(kServesAttr)};
  if (const auto role = op->getAttrOfType<mlir::StringAttr>(kRoleAttr)) {
    tags.role = symbolizeOpRole(role.getValue()).value_or(OpRole::Forward);
  }
  return tags;
}

void Tags::applyTo(Operation *op) const {
  op->removeDiscardableAttr(kRoleAttr);
  op->removeDiscardableAttr(kServesAttr);
  if (role != OpRole::Forward) {
    op->setDiscardableAttr(kRoleAttr, mlir::StringAttr::get(op->getContext(), stringifyEnum(role)));
  }
  if (serves) op->setDiscardableAttr(kServesAttr, serves);
}

Stage stageOf(ModuleOp program) {
  FuncOp main = findFunc(program, kMain);
  if (!main) return Stage::Split;
  if (findGroup(program, kTrainers)) return Stage::Replicated;
  if (!main.getOps<GradOp>().empty()) return Stage::Differentiated;
  const auto isUpdate = [](Operation &op) { return Tags::of(&op).isUpdate(); };
  return llvm::any_of(*main.getBody(), isUpdate) ? Stage::Optimized : Stage::Forward;
}

FuncOp findFunc(Operation *program, StringRef name) {
  return llvm::dyn_cast_if_present<FuncOp>(mlir::SymbolTable::lookupSymbolIn(program, name));
}

std::optional<int64_t> asyncSetting(ModuleOp program, StringRef key) {
  const auto settings = program->getAttrOfType<mlir::DictionaryAttr>(kAsyncAttr);
  const auto number = settings ? settings.getAs<mlir::IntegerAttr>(key) : nullptr;
  if (!number) return std::nullopt;
  return number.getValue().getSExtValue();
}

VarOp findVar(Operation *user, StringRef name) {
  Operation *table = mlir::SymbolTable::getNearestSymbolTable(user);
  // MLIR's own search asks each op for an attribute by its name, which is slower.
  const auto wanted = mlir::StringAttr::get(user->getContext(), name);
  for (VarOp var : table->getRegion(0).front().getOps<VarOp>()) {
    if (var.getSymNameAttr() == wanted) return var;
  }
  return nullptr;
}

GroupOp findGroup(Operation *user, StringRef name) {
  auto module = isa<ModuleOp>(user) ? cast<ModuleOp>(user) : user->getParentOfType<ModuleOp>();
  return module ? module.lookupSymbol<GroupOp>(name) : GroupOp();
}

NameOp findName(Value value) {
  NameOp first;
  for (Operation *user : value.getUsers()) {
    auto name = dyn_cast<NameOp>(user);
    if (!name || name->getBlock() != value.getParentBlock()) continue;
    if (!first || name->isBeforeInBlock(first)) first = name;
  }
  return first;
}

StringRef accessedVar(Operation *op) {
  return isa<ReadOp, WriteOp>(op) ? op->getAttrOfType<mlir::FlatSymbolRefAttr>("var").getValue()
                                  : "";
}

RankedTensorType denseType(Type type) {
  const auto sparse = dyn_cast<SparseType>(type);
  return sparse ? sparse.getDense() : cast<RankedTensorType>(type);
}

bool isPerSample(Type type) {
  if (const auto sparse = dyn_cast<SparseType>(type)) return sparse.getEntries().uses(Dim::Batch);
  return llvm::any_of(shapeOf(type), [](const Extent &extent) { return extent.uses(Dim::Batch); });
}

Type joinedType(Type type) {
  if (const auto sparse = dyn_cast<SparseType>(type)) {
    return SparseType::get(sparse.getDense(),
                           sparse.getEntries().replace(Dim::Batch, Dim::GlobalBatch));
  }
  Extents shape = shapeOf(type);
  for (Extent &extent : shape) extent = extent.replace(Dim::Batch, Dim::GlobalBatch);
  return tensorType(shape, mlir::getElementTypeOrSelf(type));
}

llvm::SetVector<Value> valuesUsedBy(Operation *op) {
  llvm::SetVector<Value> values(op->operand_begin(), op->operand_end());
  mlir::getUsedValuesDefinedAbove(op->getRegions(), values);
  return values;
}

void eraseDeadOps(Operation *root) {
  root->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](Operation *op) {
    if (mlir::isOpTriviallyDead(op)) op->erase();
  });
}

LogicalResult reinferTypes(Operation *op) {
  auto inferred = dyn_cast<mlir::InferTypeOpInterface>(op);
  if (!inferred) return success();
  SmallVector<Type> types;
  if (failed(inferred.inferReturnTypes(op->getContext(), op->getLoc(), op->getOperands(),
                                       op->getRawDictionaryAttrs(), op->getPropertiesStorage(),
                                       op->getRegions(), types))) {
    return failure();
  }
  if (types.size() != op->getNumResults())
    return op->emitOpError("has ") << types.size() << " result(s)";
  for (auto [result, type] : llvm::zip_equal(op->getResults(), types)) result.setType(type);
  return success();
}

}  // namespace fleet::ir
