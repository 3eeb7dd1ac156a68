#include "ir/inference.h"

namespace fleet::ir {
namespace {

/// A GPU's warp holds a head in its registers.
constexpr int64_t kLargestHead = 256;

/// The type of `totals`.
template <typename Adaptor>
FailureOr<Type> inferTotals(MaybeLocation loc, Adaptor op, size_t operands) {
  if (failed(requireCount(loc, op.getOperands(), operands)) ||
      failed(requireTensors(loc, op.getOperands()))) {
    return failure();
  }
  const Extents queries = shapeOf(op.getQueries());
  const Extents keys = shapeOf(op.getKeys());
  if (queries.size() != 3 || keys.size() != 3 || keys != shapeOf(op.getValues()) ||
      queries[0] != keys[0] || queries[2] != keys[2] || !keys[2].isStatic()) {
    return emitOptionalError(loc,
                             "attention needs [batch, positions, features] three times, with as "
                             "many keys as values, not ",
                             describe(queries), ", ", describe(keys), " and ",
                             describe(op.getValues()));
  }
  if (shapeOf(op.getMask()) != Extents{keys[0], keys[1]}) {
    return emitOptionalError(loc, "keys of shape ", describe(keys), " need a mask of ",
                             describe({keys[0], keys[1]}), ", not ", describe(op.getMask()));
  }
  const int64_t heads = op.getHeadsAttr().getInt();
  const int64_t features = keys[2].constant();
  if (heads < 1 || features % heads != 0 || features / heads > kLargestHead) {
    return emitOptionalError(loc, "cannot cut ", features, " features into ", heads,
                             " heads of at most ", kLargestHead);
  }
  const bool isRate = op.getDropout() >= 0 && op.getDropout() < 1;
  if (!isRate)
    return emitOptionalError(loc, "dropout must be at least 0 and below 1, not ", op.getDropout());
  return tensorType({queries[0], heads, queries[1]}, typeOf(op.getQueries()).getElementType());
}

}  // namespace

ScanValues ScanOp::split(ValueRange values) {
  const size_t carried = getInitial().size();
  return {values.take_front(carried), values.drop_front(carried).drop_back(getSums()),
          values.take_back(getSums())};
}

LogicalResult ScanOp::verifyRegions() {
  const Extent steps = Extent::of(getSteps());
  if (steps.isStatic() ? steps.constant() < 1 : !steps.usesOpen() || steps.uses(Dim::Batch))
    return emitOpError("needs a positive number of steps or a length, not ") << getSteps();
  Block &body = *getBody();
  if (body.empty() || !isa<YieldOp>(body.back()) ||
      body.back().getNumOperands() != getNumResults() ||
      getNumResults() < getInitial().size() + getSums() ||
      body.getNumArguments() != getNumOperands()) {
    return emitOpError(
        "needs an argument for each operand, and must yield a value for each result");
  }
  if (failed(requireTensors(getLoc(), body.getArguments()))) return failure();

  const auto stacks = [&](Value one, Value all) {
    return stackedType(one.getType(), steps) == all.getType();
  };
  const auto same = [](Value one, Value other) { return one.getType() == other.getType(); };
  const auto adds = [&](Value term, Value sum) {
    return same(term, sum) && typeOf(sum).getElementType().isF32();
  };
  const ScanValues yielded = getYielded();
  const ScanValues gathered = getGathered();
  if (!llvm::all_of_zip(getSliceArguments(), getSequences(), stacks))
    return emitOpError("must take one of the ") << getSteps() << " positions of each sequence";
  for (const ValueRange carried :
       {getCarriedArguments(), ValueRange(yielded.carried), ValueRange(gathered.carried)}) {
    if (!llvm::all_of_zip(carried, getInitial(), same))
      return emitOpError("must keep the types of the values that it carries");
  }
  if (!llvm::all_of_zip(yielded.stacked, gathered.stacked, stacks) ||
      !llvm::all_of_zip(yielded.summed, gathered.summed, adds)) {
    return emitOpError("has a result that is neither the stack nor the sum of what it yields");
  }
  const auto check = [](Operation *op) -> mlir::WalkResult {
    if (op->getNumRegions() > 0 || isa<NameOp, EmptyOp>(op) || mlir::isMemoryEffectFree(op))
      return success();
    return op->emitOpError("cannot be part of a scan");
  };
  return failure(body.walk(check).wasInterrupted());
}

LogicalResult AttentionOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                            Types &types) {
  const FailureOr<Type> totals = inferTotals(loc, op, 5);
  if (succeeded(totals)) types.assign({op.getQueries().getType(), *totals});
  return totals;
}

LogicalResult AttentionGradOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                                Types &types) {
  const FailureOr<Type> totals = inferTotals(loc, op, 8);
  if (failed(totals)) return failure();
  types.assign({op.getQueries().getType(), op.getKeys().getType(), op.getValues().getType()});
  if (op.getOutput().getType() == types[0] && op.getGradient().getType() == types[0] &&
      op.getTotals().getType() == *totals) {
    return success();
  }
  return emitOptionalError(loc, "needs the results of the attention, and a gradient of shape ",
                           describe(op.getQueries()));
}

void FleetDialect::addSequenceOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/sequence_ops.cpp.inc"
      >();
}

}  // namespace fleet::ir

#define GET_OP_CLASSES
#include "ir/sequence_ops.cpp.inc"
