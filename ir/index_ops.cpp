#include "ir/inference.h"

namespace fleet::ir {
namespace {

FailureOr<Type> inferRows(MaybeLocation loc, Value table, Value rows) {
  Extents shape = shapeOf(table);
  if (shape.empty() || !typeOf(table).hasStaticShape() || typeOf(rows).getRank() != 1) {
    return emitOptionalError(loc, "needs a table of static shape and a vector of rows, not ",
                             describe(table), " and ", describe(rows));
  }
  shape[0] = shapeOf(rows)[0];
  return tensorType(shape, typeOf(table).getElementType());
}

FailureOr<Type> inferTaken(MaybeLocation loc, Value input, Value given) {
  Extents shape = shapeOf(input);
  const Extents positions = shapeOf(given);
  if (positions.empty() || shape.size() < positions.size() ||
      !std::equal(positions.begin(), positions.end() - 1, shape.begin())) {
    return emitOptionalError(loc, "needs a row of positions for each sample of ", describe(shape),
                             ", not ", describe(positions));
  }
  shape[positions.size() - 1] = positions.back();
  return tensorType(shape, typeOf(input).getElementType());
}

}  // namespace

LogicalResult TopKOp::inferReturnTypes(MLIRContext *context, MaybeLocation loc, Adaptor op,
                                       Types &types) {
  if (failed(requireTensors(loc, op.getOperands()))) return failure();
  const Extents shape = shapeOf(op.getInput());
  const int64_t k = op.getKAttr().getInt();
  if (shape.size() != 1 || !shape[0].isStatic() || k < 1 || k > shape[0].constant() ||
      shape[0].constant() > std::numeric_limits<int32_t>::max()) {
    return emitOptionalError(loc, "cannot take the ", k, " largest of shape ", describe(shape));
  }
  types.assign({tensorType(Extent(k), mlir::IntegerType::get(context, 64)),
                tensorType(Extent(k), mlir::Float32Type::get(context))});
  return success();
}

LogicalResult GatherOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                         Types &types) {
  if (failed(requireTensors(loc, op.getOperands()))) return failure();
  const FailureOr<Type> type = inferRows(loc, op.getTable(), op.getRows());
  if (succeeded(type)) types.push_back(*type);
  return type;
}

LogicalResult TakeOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op, Types &types) {
  if (failed(requireTensors(loc, op.getOperands()))) return failure();
  const FailureOr<Type> type = inferTaken(loc, op.getInput(), op.getPositions());
  if (succeeded(type)) types.push_back(*type);
  return type;
}

LogicalResult SegmentOp::verify() {
  const FailureOr<Type> type = inferTaken(getLoc(), getResult(), getPositions());
  if (failed(type) || *type == getValues().getType()) return type;
  return emitOpError("needs values of type ") << *type << ", not " << getValues().getType();
}

LogicalResult SortOp::verify() {
  const Extents all = shapeOf(getInput());
  const Extents first = shapeOf(getResult());
  if (!all.empty() && ArrayRef(all).drop_back() == ArrayRef(first).take_front(all.size() - 1) &&
      all.size() == first.size() && !(first.back() - all.back()).isAtLeast(1))
    return success();
  return emitOpError("cannot give ") << describe(first) << " positions of " << describe(all);
}

LogicalResult ScatterOp::verify() {
  const FailureOr<Type> type = inferRows(getLoc(), getTarget(), getRows());
  if (failed(type) || *type == getPart().getType()) return type;
  return emitOpError("needs rows of shape ")
         << describe(shapeOf(*type)) << ", not " << describe(getPart());
}

void FleetDialect::addIndexOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/index_ops.cpp.inc"
      >();
}

}  // namespace fleet::ir

#define GET_OP_CLASSES
#include "ir/index_ops.cpp.inc"
