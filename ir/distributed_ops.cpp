#include "ir/builder.h"
#include "ir/inference.h"
#include "ir/payload.h"

namespace fleet::ir {
namespace {

LogicalResult verifyPayloads(Operation *op, mlir::ArrayAttr payloads, size_t values) {
  if (values > 0 && payloads.size() == values) return success();
  return op->emitOpError("needs at least one value, and a name for each");
}

template <typename Op>
LogicalResult verifyGroup(Op op) {
  if (findGroup(op, op.getGroup())) return success();
  return op.emitOpError("runs over ") << op.getGroupAttr() << ", which is not declared";
}

template <typename Op>
LogicalResult verifyCollective(Op op) {
  if (failed(verifyGroup(op))) return failure();
  return verifyPayloads(op, op.getPayloads(), op.getInputs().size());
}

template <typename Op>
LogicalResult verifySameOnAllRanks(Op op) {
  for (const Value input : op.getInputs()) {
    if (isPerSample(input.getType()) && op.getGroup() != kTensorAxis) {
      return op.emitOpError("needs the same shape on every rank, but got ") << describe(input);
    }
  }
  return verifyCollective(op);
}

template <typename Op>
LogicalResult verifyJoinable(Op op) {
  for (const Type type : op.getInputs().getTypes()) {
    const auto sparse = dyn_cast<SparseType>(type);
    const Extents shape = shapeOf(sparse ? sparse.getValuesType() : type);
    const std::optional<Extent> perSample = product(shape).divide(Dim::Batch);
    // The devices of one process join the sparse gradients of lists of any length.
    if (!perSample || perSample->uses(Dim::Batch) || perSample->uses(Dim::GlobalBatch) ||
        !product(ArrayRef(shape).drop_front()).isStatic()) {
      return op.emitOpError("needs the batch in the first dimension of ") << type;
    }
  }
  return verifyCollective(op);
}

/// The type of `input` with `to` in the place of its first dimension, which must be `from`.
LogicalResult inferSamples(MaybeLocation loc, Value input, Dim from, Dim to, Types &types) {
  if (failed(requireTensors(loc, input))) return failure();
  Extents shape = shapeOf(input);
  if (shape.empty() || shape[0] != from || !product(ArrayRef(shape).drop_front()).isStatic()) {
    return emitOptionalError(loc, "needs ", Extent(from).str(), " and then static sizes, not ",
                             describe(shape));
  }
  shape[0] = to;
  types.push_back(tensorType(shape, typeOf(input).getElementType()));
  return success();
}

}  // namespace

LogicalResult AllSamplesOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                             Types &types) {
  return inferSamples(loc, op.getInput(), Dim::Batch, Dim::GlobalBatch, types);
}

LogicalResult OwnSamplesOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                             Types &types) {
  return inferSamples(loc, op.getInput(), Dim::GlobalBatch, Dim::Batch, types);
}

LogicalResult SumTermsOp::inferReturnTypes(MLIRContext *, MaybeLocation, Adaptor op, Types &types) {
  for (const Type type : op.getInputs().getTypes())
    types.push_back(isa<SparseType>(type) ? joinedType(type) : type);
  return success();
}

LogicalResult SumTermsOp::verify() {
  if (getInputs().size() != 1) return emitOpError("needs exactly one value");
  return isa<SparseType>(getTerm().getType()) ? verifyJoinable(*this) : verifySameOnAllRanks(*this);
}

SmallVector<Value> SumTermsOp::decompose(Builder &b) {
  // Entries of a sparse gradient for the same row add up, so joining the lists sums the gradients.
  if (isa<SparseType>(getTerm().getType()))
    return {b.apply<AllGatherOp>(getGroup(), getPayloads(), getInputs())};
  return {b.apply<AllReduceOp>(Reduction::Sum, getGroup(), getPayloads(), getInputs())};
}

LogicalResult AllReduceOp::inferReturnTypes(MLIRContext *, MaybeLocation, Adaptor op,
                                            Types &types) {
  llvm::append_range(types, op.getInputs().getTypes());
  return success();
}

LogicalResult AllReduceOp::verify() {
  const auto isInteger = [](Value input) { return typeOf(input).getElementType().isInteger(); };
  if (getHalf() && (getKind() != Reduction::Sum || llvm::any_of(getInputs(), isInteger)))
    return emitOpError("can be half only for a sum of floats");
  if (GroupOp group = findGroup(*this, getGroup()); group && group.getStride() && getRing() != 0)
    return emitOpError("runs over an axis, which has no rings");
  return verifySameOnAllRanks(*this);
}

LogicalResult OpenRingOp::verify() {
  constexpr uint64_t kLastRing = 65535;
  if (failed(verifyGroup(*this))) return failure();
  auto function = dyn_cast<FuncOp>((*this)->getParentOp());
  if (!function || function.getName() != kStartup || getRing() < 1 || getRing() > kLastRing) {
    return emitOpError("must be in @startup, with a number from 1 to ") << kLastRing;
  }
  const std::optional<ArrayRef<int64_t>> ranks = getRanks();
  const auto size = static_cast<int64_t>(findGroup(*this, getGroup()).getSize());
  if (!ranks || (!ranks->empty() && ranks->front() >= 0 && ranks->back() < size &&
                 std::ranges::adjacent_find(*ranks, std::greater_equal()) == ranks->end())) {
    return success();
  }
  return emitOpError("needs rising ranks below ") << size << ", not [" << *ranks << "]";
}

LogicalResult BarrierOp::verify() { return verifyGroup(*this); }

LogicalResult ReduceScatterOp::verify() {
  if (failed(verifyCollective(*this))) return failure();
  const auto ranks = static_cast<int64_t>(findGroup(*this, getGroup()).getSize());
  const auto splits = [&](Value input, Value output) {
    Extents shape = shapeOf(output);
    if (shape.empty() || !typeOf(output).hasStaticShape()) return false;
    shape[0] = shape[0] * ranks;
    return shape == shapeOf(input);
  };
  if (llvm::all_of_zip(getInputs(), getOutputs(), splits)) return success();
  return emitOpError("needs static values with the rows of ") << ranks << " results";
}

LogicalResult BroadcastOp::inferReturnTypes(MLIRContext *, MaybeLocation, Adaptor op,
                                            Types &types) {
  llvm::append_range(types, op.getInputs().getTypes());
  return success();
}

LogicalResult BroadcastOp::verify() { return verifySameOnAllRanks(*this); }

LogicalResult AllGatherOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                            Types &types) {
  for (const Value input : op.getInputs()) {
    if (!isa<SparseType>(input.getType()) && failed(requireTensors(loc, input))) return failure();
    types.push_back(joinedType(input.getType()));
  }
  return success();
}

LogicalResult AllGatherOp::verify() { return verifyJoinable(*this); }

LogicalResult AllStackOp::verify() {
  if (failed(verifyCollective(*this))) return failure();
  const auto ranks = static_cast<int64_t>(findGroup(*this, getGroup()).getSize());
  const auto stacks = [&](Value input, Value output) {
    Extents shape = shapeOf(input);
    shape.insert(shape.begin(), ranks);
    return typeOf(input).hasStaticShape() && shape == shapeOf(output) &&
           typeOf(input).getElementType() == typeOf(output).getElementType();
  };
  if (llvm::all_of_zip(getInputs(), getOutputs(), stacks)) return success();
  return emitOpError("needs static values, and results with a first dimension of ") << ranks;
}

LogicalResult SendOp::verify() { return verifyPayloads(*this, getPayloads(), getNumOperands()); }

LogicalResult RecvOp::verify() { return verifyPayloads(*this, getPayloads(), getNumResults()); }

void FleetDialect::addDistributedOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/distributed_ops.cpp.inc"
      >();
}

}  // namespace fleet::ir

#define GET_OP_CLASSES
#include "ir/distributed_ops.cpp.inc"
