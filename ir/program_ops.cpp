#include "ir/inference.h"
#include "llvm/ADT/StringExtras.h"

namespace fleet::ir {
namespace {

LogicalResult verifyVarUse(Operation *op, mlir::SymbolTableCollection &tables,
                           mlir::FlatSymbolRefAttr name, Type type) {
  auto var = tables.lookupNearestSymbolFrom<VarOp>(op, name);
  if (!var) return op->emitOpError() << "uses " << name << ", which is not a declared variable";
  if (var.getType() == type) return success();
  auto error = op->emitOpError() << "uses " << name << " as " << type;
  error.attachNote(var.getLoc()) << "it is declared here as " << var.getType();
  return error;
}

LogicalResult verifyYields(Operation *op) {
  for (mlir::Region &region : op->getRegions()) {
    if (region.front().empty() || !isa<YieldOp>(region.front().back())) {
      return op->emitOpError("must end each region with 'fleet.yield'");
    }
  }
  return success();
}

}  // namespace

LogicalResult VarOp::verify() {
  if (!getType().hasStaticShape()) return emitOpError("must have a static shape");
  if (getKind() == VarKind::Parameter && !getType().getElementType().isF32()) {
    return emitOpError("declares a parameter of ") << getType().getElementType() << ", not f32";
  }
  if (getTable() && (getType().getRank() != 2 || !getType().getElementType().isF32()))
    return emitOpError("declares a table that is not a matrix of f32");
  if (getPurpose() && getKind() != VarKind::State)
    return emitOpError("has a purpose, which only state can have");
  if (getBlockNumber().has_value() != getBlockOf().has_value())
    return emitOpError("needs both the number of its block and the name of the whole");
  return success();
}

LogicalResult FuncOp::verify() {
  StringRef server = getName();
  const bool takesReply =
      server.consume_front(kOnReply) && !server.empty() && llvm::all_of(server, llvm::isDigit);
  if (!takesReply && !llvm::is_contained({kStartup, kMain, kReply, kExchange}, getName())) {
    return emitOpError(
        "must be named @startup or @main, or in an asynchronous job @reply, @on_reply_K or "
        "@exchange");
  }
  const auto check = [&](Operation *op) -> mlir::WalkResult {
    if (op->getDialect() == (*this)->getDialect()) return success();
    return op->emitOpError("cannot be part of @") << getName() << ", which holds only fleet ops";
  };
  return failure((*this)->walk<mlir::WalkOrder::PreOrder>(check).wasInterrupted());
}

LogicalResult GroupOp::verify() {
  if (getLockstep() && (getName() != kTrainers || getSize() % getLockstepSize() != 0))
    return emitOpError(
        "can have a lockstep only if it is @trainers and the lockstep divides its size");
  if ((getName() == kTrainers || getName() == kServers) != getStride().has_value())
    return success();
  return emitOpError("must be named @trainers or @servers, or else have a stride");
}

LogicalResult RoleOp::verify() {
  GroupOp group = findGroup(*this, getGroup());
  if (!group) return emitOpError("belongs to ") << getGroupAttr() << ", which is not declared";
  if (group.getStride())
    return emitOpError("belongs to ") << getGroupAttr() << ", which is an axis";
  if (getBegin() >= getEnd() || getEnd() > group.getSize()) {
    return emitOpError("has ranks ") << getBeginAttr().getInt() << " to " << getEndAttr().getInt()
                                     << ", but " << getGroupAttr() << " has " << group.getSize();
  }
  if (!findFunc(*this, kStartup) || !findFunc(*this, kMain)) {
    return emitOpError("needs a @startup and a @main");
  }
  for (Operation &op : *getBody()) {
    if (!isa<VarOp, FuncOp>(op)) return op.emitOpError("must be inside @startup or @main");
  }
  return success();
}

LogicalResult ReadOp::verifySymbolUses(mlir::SymbolTableCollection &symbolTable) {
  return verifyVarUse(*this, symbolTable, getVarAttr(), getType());
}

LogicalResult WriteOp::verifySymbolUses(mlir::SymbolTableCollection &symbolTable) {
  return verifyVarUse(*this, symbolTable, getVarAttr(), getValue().getType());
}

LogicalResult GradOp::verifySymbolUses(mlir::SymbolTableCollection &symbolTable) {
  return verifyVarUse(*this, symbolTable, getVarAttr(), denseType(getValue().getType()));
}

LogicalResult FeedOp::verify() {
  if (getRagged() && (getType().getRank() != 2 || !getType().getElementType().isInteger(64)))
    return emitOpError("is ragged, and so must be a matrix of i64");
  for (const auto [dim, extent] : llvm::enumerate(shapeOf(getType()))) {
    if (!extent.isStatic() && !extent.isOpen() && (dim != 0 || extent != Dim::Batch)) {
      return emitOpError("has shape ")
             << describe(getResult())
             << ", but only its first dimension may be the batch, and no size may be computed";
    }
  }
  return success();
}

LogicalResult NameOp::verify() {
  const std::optional<ArrayRef<double>> limits = getClipError();
  if (!limits || (limits->size() == 2 && limits->front() <= limits->back())) return success();
  return emitOpError("needs a minimum and a maximum to clip the error, in that order");
}

LogicalResult YieldOp::verify() {
  // These ops check it themselves.
  if (isa<ScanOp, WhileOp, CustomGradientOp>((*this)->getParentOp())) return success();
  const mlir::TypeRange expected = (*this)->getParentOp()->getResultTypes();
  if (llvm::equal(getValues().getTypes(), expected)) return success();
  return emitOpError("gives (") << getValues().getTypes() << "), but its region must give ("
                                << expected << ")";
}

LogicalResult IfOp::verify() { return verifyYields(*this); }

LogicalResult KernelOp::verify() {
  if (getOutputs().empty()) return emitOpError("needs a result");
  for (Operation &op : *getBody()) {
    if (op.getNumRegions() > 0 || !mlir::isMemoryEffectFree(&op)) {
      return op.emitOpError("cannot be part of a kernel");
    }
  }
  return verifyYields(*this);
}

LogicalResult LaunchOp::verify() {
  const auto isOperand = [&](Attribute entry) {
    const auto number = dyn_cast<mlir::IntegerAttr>(entry);
    return number && number.getValue().ult(getNumOperands());
  };
  const auto isValid = [&](Attribute entry) {
    if (const auto list = dyn_cast<mlir::ArrayAttr>(entry)) return llvm::all_of(list, isOperand);
    if (const auto kind = dyn_cast<mlir::StringAttr>(entry)) {
      return symbolizeReduction(kind.getValue()).has_value();
    }
    return isOperand(entry);
  };
  if (getStores().size() == getNumResults() && llvm::all_of(getStores(), isValid)) return success();
  return emitOpError("needs a valid entry in 'stores' for each result");
}

void FleetDialect::addProgramOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/program_ops.cpp.inc"
      >();
}

}  // namespace fleet::ir

#define GET_OP_CLASSES
#include "ir/program_ops.cpp.inc"
