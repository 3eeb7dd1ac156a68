#include "ir/inference.h"

namespace fleet::ir {
namespace {

/// The operands are a parameter, its gradient, the rate, then `slots` of state and any scalars.
LogicalResult inferUpdate(MaybeLocation loc, ValueRange operands, unsigned slots, Types &types) {
  if (failed(requireCount(loc, operands, 3 + slots))) return failure();
  const Type type = operands[0].getType();
  SmallVector<Value> alike(operands.slice(3, slots));
  alike.push_back(operands[1]);
  for (const Value value : alike) {
    if (value.getType() != type) {
      return emitOptionalError(loc, "cannot update a parameter of ", type, " with ",
                               value.getType());
    }
  }
  types.assign(1 + slots, type);
  return success();
}

/// Gives the type that `rule` derives from the operand, which must be sparse.
LogicalResult inferFromSparse(MaybeLocation loc, Value input, Types &types,
                              llvm::function_ref<FailureOr<Type>(SparseType)> rule) {
  const auto sparse = dyn_cast<SparseType>(input.getType());
  if (!sparse) return emitOptionalError(loc, "expected a sparse gradient, not ", input.getType());
  const FailureOr<Type> type = rule(sparse);
  if (succeeded(type)) types.push_back(*type);
  return type;
}

}  // namespace

LogicalResult SparseOp::verify() {
  const SparseType type = getType();
  if (getRows().getType() == type.getRowsType() && getValues().getType() == type.getValuesType()) {
    return success();
  }
  return emitOpError("needs rows of ")
         << type.getRowsType() << " and values of " << type.getValuesType();
}

LogicalResult SparseRowsOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                             Types &types) {
  return inferFromSparse(loc, op.getInput(), types, [](auto type) { return type.getRowsType(); });
}

LogicalResult SparseValuesOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                               Types &types) {
  return inferFromSparse(loc, op.getInput(), types, [](auto type) { return type.getValuesType(); });
}

LogicalResult DensifyOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                          Types &types) {
  return inferFromSparse(loc, op.getInput(), types, denseType);
}

LogicalResult SparseMergeOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                              Types &types) {
  return inferFromSparse(loc, op.getInput(), types, joinedType);
}

LogicalResult SparseAddOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                            Types &types) {
  if (failed(requireCount(loc, op.getOperands(), 2))) return failure();
  return inferFromSparse(loc, op.getTerms()[0], types, [&](SparseType first) -> FailureOr<Type> {
    Extent entries;
    for (const Type type : op.getTerms().getTypes()) {
      const auto term = dyn_cast<SparseType>(type);
      if (!term || term.getDense() != first.getDense())
        return emitOptionalError(loc, "cannot add ", first, " and ", type);
      entries = entries + term.getEntries();
    }
    return SparseType::get(first.getDense(), entries);
  });
}

LogicalResult SparseReplaceOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                                Types &types) {
  if (failed(requireCount(loc, op.getOperands(), 2))) return failure();
  return inferFromSparse(loc, op.getInput(), types, [&](SparseType type) -> FailureOr<Type> {
    if (op.getValues().getType() == type.getValuesType()) return type;
    return emitOptionalError(loc, "needs values of ", type.getValuesType());
  });
}

LogicalResult SparseSliceOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                              Types &types) {
  return inferFromSparse(loc, op.getInput(), types, [&](SparseType type) -> FailureOr<Type> {
    Extents shape = shapeOf(type.getDense());
    const int64_t begin = op.getBeginAttr().getInt();
    const int64_t end = op.getEndAttr().getInt();
    if (begin < 0 || begin >= end || end > shape[0].constant()) {
      return emitOptionalError(loc, "cannot take rows ", begin, " to ", end, " of ",
                               describe(shape));
    }
    shape[0] = end - begin;
    return SparseType::get(tensorType(shape, type.getDense().getElementType()), type.getEntries());
  });
}

LogicalResult MergeRowsOp::verify() {
  const Extents rows = shapeOf(getRows());
  const Extents values = shapeOf(getValues());
  const auto givesResults = [&](Type rowsType, Type valuesType) {
    return getMergedRows().getType() == rowsType && getMergedValues().getType() == valuesType;
  };
  if (rows.size() == 1 && !values.empty() && values[0] == rows[0] &&
      (givesResults(getRows().getType(), getValues().getType()) ||
       givesResults(joinedType(getRows().getType()), joinedType(getValues().getType())))) {
    return success();
  }
  return emitOpError("needs a row of values for each row number, and results of the same types");
}

void FleetDialect::addUpdateOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/update_ops.cpp.inc"
      >();
}

}  // namespace fleet::ir

#define GET_OP_CLASSES
#include "ir/update_ops.cpp.inc"
