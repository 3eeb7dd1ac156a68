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

/// Whether no step can have the positions from `begin` to `end` among `size`.
bool cannotFit(const Extent &begin, const Extent &end, const Extent &size) {
  return (begin * -1).isAtLeast(1) || (begin - end).isAtLeast(0) || (end - size).isAtLeast(1);
}

}  // namespace

LogicalResult ArrayOp::verify() {
  if (isa<mlir::DenseIntOrFPElementsAttr>(getElements())) return success();
  return emitOpError("needs dense elements");
}

std::string ArrayOp::getBytes() {
  const auto elements = cast<mlir::DenseElementsAttr>(getElements());
  std::string bytes;
  if (elements.getElementType().isInteger(1)) {
    for (const bool element : elements.getValues<bool>()) bytes += element ? '\1' : '\0';
    return bytes;
  }
  const ArrayRef<char> stored = elements.getRawData();
  for (int64_t left = elements.isSplat() ? elements.size() : 1; left > 0; --left)
    bytes.append(stored.begin(), stored.end());
  return bytes;
}

LogicalResult AssumeOp::verify() {
  const auto mayBeEqual = [](const Extent &one, const Extent &other) {
    return one == other || !(one - other).isStatic();
  };
  if (getInput().getType().getElementType() == getType().getElementType() &&
      llvm::all_of_zip(shapeOf(getInput()), shapeOf(getResult()), mayBeEqual))
    return success();
  return emitOpError("cannot take ") << getInput().getType() << " for " << getType();
}

LogicalResult CumulateOp::verify() {
  if (getDim() >= shapeOf(getInput()).size())
    return emitOpError("runs along a dimension that ") << describe(getInput()) << " lacks";
  if (getKind() != Cumulation::LogSumExp || getType().getElementType().isF32()) return success();
  return emitOpError("needs floats for log_sum_exp");
}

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
  const Extent begin = Extent::of(op.getBegin());
  const Extent end = Extent::of(op.getEnd());
  if (op.getDim() >= shape.size() || cannotFit(begin, end, shape[op.getDim()])) {
    return emitOptionalError(loc, "cannot take positions ", begin.str(), " to ", end.str(),
                             " of dimension ", op.getDimAttr().getInt(), " of ", describe(shape));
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
    const Extent begin = Extent::of(getBegin());
    if (!cannotFit(begin, begin + shapeOf(getPart())[getDim()], shapeOf(getTarget())[getDim()]))
      return success();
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
  const size_t rank = lhs.size();
  const bool areStacks = rank >= 2 && rhs.size() == rank;
  if (areStacks && op.getTransposeLhs()) std::swap(lhs[rank - 2], lhs[rank - 1]);
  if (areStacks && op.getTransposeRhs()) std::swap(rhs[rank - 2], rhs[rank - 1]);
  if (!areStacks || lhs[rank - 1] != rhs[rank - 2] ||
      ArrayRef(lhs).drop_back(2) != ArrayRef(rhs).drop_back(2)) {
    return emitOptionalError(loc, "cannot multiply matrices of shapes ", describe(lhs), " and ",
                             describe(rhs));
  }
  lhs.back() = rhs.back();
  types.push_back(tensorType(lhs, typeOf(op.getLhs()).getElementType()));
  return success();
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
