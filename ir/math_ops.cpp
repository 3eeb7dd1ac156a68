#include "ir/inference.h"

namespace fleet::ir {
namespace {

/// The result has the operands' shape, and the elements of the last two.
LogicalResult inferPointwise(MaybeLocation loc, ValueRange operands, Types &types) {
  if (failed(requireTensors(loc, operands))) return failure();
  if (failed(requireOneElementType(loc, operands.take_back(2)))) return failure();
  const Type element = typeOf(operands.back()).getElementType();
  Extents shape;
  for (const Value operand : operands) {
    const Extents own = shapeOf(operand);
    if (shape.empty()) shape = own;
    if (!own.empty() && own != shape) {
      return emitOptionalError(loc, "cannot combine shapes ", describe(shape), " and ",
                               describe(own));
    }
  }
  types.push_back(tensorType(shape, element));
  return success();
}

}  // namespace

LogicalResult CompareOp::inferReturnTypes(MLIRContext *context, MaybeLocation loc, Adaptor op,
                                          Types &types) {
  if (failed(inferPointwise(loc, op.getOperands(), types))) return failure();
  types[0] = tensorType(shapeOf(types[0]), mlir::IntegerType::get(context, 1));
  return success();
}

LogicalResult SelectOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                         Types &types) {
  return inferPointwise(loc, op.getOperands(), types);
}

LogicalResult CastOp::verify() {
  const auto isSingle = [](Value value) { return typeOf(value).getElementType().isF32(); };
  if ((isHalf(getInput()) && !isSingle(getResult())) ||
      (isHalf(getResult()) && !isSingle(getInput()))) {
    return emitOpError("can convert half floats only to and from f32");
  }
  const Type from = getInput().getType().getElementType();
  const Type to = getType().getElementType();
  if ((from.isInteger(8) && !to.isInteger(32)) || (to.isInteger(8) && !from.isInteger(32)))
    return emitOpError("can convert bytes only to and from i32");
  if (shapeOf(getInput()) == shapeOf(getResult())) return success();
  return emitOpError("cannot change shape ")
         << describe(getInput()) << " to " << describe(getResult());
}

void FleetDialect::addMathOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/math_ops.cpp.inc"
      >();
}

}  // namespace fleet::ir

#define GET_OP_CLASSES
#include "ir/math_ops.cpp.inc"
