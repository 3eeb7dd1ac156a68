#include "ir/inference.h"

namespace fleet::ir {
namespace {

/// The result has the operands' shape, and the elements of the last two.
LogicalResult inferPointwise(MaybeLocation loc, ValueRange operands, Types &types) {
  if (failed(requireTensors(loc, operands))) return failure();
  const Type element = typeOf(operands.back()).getElementType();
  if (const Type other = typeOf(operands.drop_back().back()).getElementType(); other != element) {
    return emitOptionalError(loc, "cannot combine elements of ", other, " and ", element,
                             "; cast one of them");
  }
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
