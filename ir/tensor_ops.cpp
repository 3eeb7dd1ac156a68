#include "ir/inference.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace fleet::ir {
namespace {

bool areRisingDims(ArrayRef<int64_t> dims, int64_t rank) {
  int64_t previous = -1;
  for (const int64_t dim : dims) {
    if (dim <= previous || dim >= rank) return false;
    previous = dim;
  }
  return true;
}

bool differOnlyAlong(Value first, Value second, uint64_t dim) {
  Extents shape = shapeOf(first);
  const Extents other = shapeOf(second);
  if (dim >= shape.size() || shape.size() != other.size()) return false;
  shape[dim] = other[dim];
  return tensorType(shape, typeOf(first).getElementType()) == second.getType();
}

FailureOr<Type> inferRows(MaybeLocation loc, Value table, Value rows) {
  Extents shape = shapeOf(table);
  if (shape.empty() || !typeOf(table).hasStaticShape() || typeOf(rows).getRank() != 1) {
    return emitOptionalError(loc, "needs a table of static shape and a vector of rows, not ",
                             describe(table), " and ", describe(rows));
  }
  shape[0] = shapeOf(rows)[0];
  return tensorType(shape, typeOf(table).getElementType());
}

}  // namespace

LogicalResult IotaOp::verify() {
  if (getDim() < shapeOf(getType()).size()) return success();
  return emitOpError("counts along a dimension that ") << describe(getResult()) << " lacks";
}

LogicalResult ExpandOp::verify() {
  const Extents shape = shapeOf(getResult());
  if (!areRisingDims(getDims(), getType().getRank()) ||
      getDims().size() != shapeOf(getInput()).size()) {
    return emitOpError("needs a dimension of the result for each of the input, in rising order");
  }
  const Extents kept(llvm::map_range(getDims(), [&](int64_t dim) { return shape[dim]; }));
  if (tensorType(kept, getType().getElementType()) == getInput().getType()) return success();
  return emitOpError("cannot expand ") << getInput().getType() << " to " << getType();
}

LogicalResult ReshapeOp::verify() {
  if (const Type from = getInput().getType().getElementType(); from != getType().getElementType()) {
    return emitOpError("cannot change elements of ")
           << from << " to " << getType().getElementType();
  }
  if (product(shapeOf(getInput())) == product(shapeOf(getResult()))) return success();
  return emitOpError("cannot view the elements of ")
         << describe(getInput()) << " as " << describe(getResult());
}

LogicalResult TransposeOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                            Types &types) {
  if (failed(requireTensors(loc, op.getOperands()))) return failure();
  const Extents shape = shapeOf(op.getInput());
  if (op.getOrder().size() != shape.size() || !mlir::isPermutationVector(op.getOrder())) {
    return emitOptionalError(loc, "order [", op.getOrder(), "] must list each dimension of ",
                             describe(shape), " once");
  }
  types.push_back(tensorType(mlir::applyPermutation(ArrayRef(shape), op.getOrder()),
                             typeOf(op.getInput()).getElementType()));
  return success();
}

LogicalResult SliceOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                        Types &types) {
  if (failed(requireTensors(loc, op.getOperands()))) return failure();
  Extents shape = shapeOf(op.getInput());
  const int64_t begin = op.getBeginAttr().getInt();
  const int64_t end = op.getEndAttr().getInt();
  if (op.getDim() >= shape.size() || !shape[op.getDim()].isStatic() || begin < 0 || begin >= end ||
      end > shape[op.getDim()].constant()) {
    return emitOptionalError(loc, "cannot take positions ", begin, " to ", end, " of dimension ",
                             op.getDimAttr().getInt(), " of ", describe(shape));
  }
  shape[op.getDim()] = end - begin;
  types.push_back(tensorType(shape, typeOf(op.getInput()).getElementType()));
  return success();
}

LogicalResult ConcatOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                         Types &types) {
  if (failed(requireTensors(loc, op.getOperands()))) return failure();
  if (op.getInputs().empty()) return emitOptionalError(loc, "there is nothing to concatenate");
  const Value first = op.getInputs().front();
  Extent total;
  for (const Value input : op.getInputs()) {
    if (!differOnlyAlong(first, input, op.getDim())) {
      return emitOptionalError(loc, "cannot concatenate ", describe(first), " of ",
                               typeOf(first).getElementType(), " and ", describe(input), " of ",
                               typeOf(input).getElementType(), " along dimension ",
                               op.getDimAttr().getInt());
    }
    total = total + shapeOf(input)[op.getDim()];
  }
  Extents shape = shapeOf(first);
  shape[op.getDim()] = total;
  types.push_back(tensorType(shape, typeOf(first).getElementType()));
  return success();
}

LogicalResult InsertOp::verify() {
  if (differOnlyAlong(getPart(), getTarget(), getDim())) {
    const Extent end = Extent::of(getBegin()) + shapeOf(getPart())[getDim()];
    const Extent spare = shapeOf(getTarget())[getDim()] + end * -1;
    if (llvm::all_of(spare.terms(), [](const auto &term) { return term.second > 0; })) {
      return success();
    }
  }
  return emitOpError("cannot fit ")
         << describe(getPart()) << " into " << describe(getTarget()) << " at " << getBegin();
}

LogicalResult ReduceOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                         Types &types) {
  if (failed(requireTensors(loc, op.getOperands()))) return failure();
  Extents shape = shapeOf(op.getInput());
  if (!areRisingDims(op.getDims(), typeOf(op.getInput()).getRank())) {
    return emitOptionalError(loc, "[", op.getDims(), "] must be dimensions of ", describe(shape),
                             " in rising order");
  }
  for (const int64_t dim : llvm::reverse(op.getDims())) shape.erase(shape.begin() + dim);
  types.push_back(tensorType(shape, typeOf(op.getInput()).getElementType()));
  return success();
}

LogicalResult MatmulOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                         Types &types) {
  if (failed(requireTensors(loc, op.getOperands()))) return failure();
  if (failed(requireOneElementType(loc, op.getOperands()))) return failure();
  Extents lhs = shapeOf(op.getLhs());
  Extents rhs = shapeOf(op.getRhs());
  if (op.getTransposeLhs()) std::ranges::reverse(lhs);
  if (op.getTransposeRhs()) std::ranges::reverse(rhs);
  if (lhs.size() != 2 || rhs.size() != 2 || lhs[1] != rhs[0]) {
    return emitOptionalError(loc, "cannot multiply matrices of shapes ", describe(lhs), " and ",
                             describe(rhs));
  }
  types.push_back(tensorType({lhs[0], rhs[1]}, typeOf(op.getLhs()).getElementType()));
  return success();
}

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
  Extents shape = shapeOf(op.getInput());
  const Extents positions = shapeOf(op.getPositions());
  if (shape.size() < 2 || positions.size() != 2 || positions[0] != shape[0]) {
    return emitOptionalError(loc, "needs a row of positions for each sample of ", describe(shape),
                             ", not ", describe(positions));
  }
  shape[1] = positions[1];
  types.push_back(tensorType(shape, typeOf(op.getInput()).getElementType()));
  return success();
}

LogicalResult ScatterOp::verify() {
  const FailureOr<Type> type = inferRows(getLoc(), getTarget(), getRows());
  if (failed(type) || *type == getPart().getType()) return type;
  return emitOpError("needs rows of shape ")
         << describe(shapeOf(*type)) << ", not " << describe(getPart());
}

void FleetDialect::addTensorOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/tensor_ops.cpp.inc"
      >();
}

}  // namespace fleet::ir

#define GET_OP_CLASSES
#include "ir/tensor_ops.cpp.inc"
