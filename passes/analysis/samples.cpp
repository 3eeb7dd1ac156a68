#include "passes/analysis/samples.h"

#include "ir/sharding_rule.h"

namespace fleet::passes {
namespace {

bool hasBatchDim(Value value) {
  return isa<RankedTensorType>(value.getType()) && isPerSample(value.getType());
}

/// Whether the sharding rule of `op` lets it work on some of the samples as it does on all.
bool takesSamplesApart(Operation *op) {
  const ShardingRule rule(op);
  return llvm::all_of(allDimensionsOf(op), [&](const OpDimension &dimension) {
    // Trainers exchange the entries of a sparse gradient where an op needs them all.
    if (isa<SparseType>(dimension.valueIn(op).getType()) || !dimension.sizeIn(op).uses(Dim::Batch))
      return true;
    const Factor *factor = rule.factorOf(dimension);
    return factor != nullptr && factor->kind == Factor::Kind::Plain;
  });
}

bool isWholeRounds(const Extent &size, const Extent &round) {
  const std::optional<Extent> count = size.divide(round);
  return count && count->isStatic();
}

}  // namespace

size_t batchDimOf(ArrayRef<Extent> shape) {
  return shape.take_until([](const Extent &extent) { return extent.uses(Dim::Batch); }).size();
}

bool dividesBySample(Type type) {
  const auto sparse = dyn_cast<SparseType>(type);
  const Extent elements = sparse ? sparse.getEntries() : product(shapeOf(type));
  const std::optional<Extent> each = elements.divide(Dim::Batch);
  return !elements.uses(Dim::Batch) || (each && !each->uses(Dim::Batch));
}

std::optional<Reduction> reductionOverSamples(Value result) {
  Operation *op = result.getDefiningOp();
  if (auto scan = dyn_cast<ScanOp>(op)) {
    if (llvm::is_contained(scan.getGathered().summed, result)) return Reduction::Sum;
    return std::nullopt;
  }
  const ShardingRule rule(op);
  std::optional<Reduction> common;
  for (const OpDimension &dimension : allDimensionsOf(op)) {
    if (dimension.isResult || !dimension.sizeIn(op).uses(Dim::Batch)) continue;
    const Factor *factor = rule.factorOf(dimension);
    if (factor == nullptr || !factor->reduction || (common && common != factor->reduction))
      return std::nullopt;
    common = factor->reduction;
  }
  return common;
}

std::optional<Extent> SampleLayout::knownRounds(Value value) const {
  if (const auto argument = dyn_cast<mlir::BlockArgument>(value))
    return knownRounds(argument.getOwner()->getParentOp()->getOperand(argument.getArgNumber()));
  const auto found = rounds_.find(value);
  return found == rounds_.end() ? std::nullopt : std::optional(found->second);
}

bool SampleLayout::follow(Operation *op) {
  if (isa<OwnSamplesOp>(op)) rounds_[op->getResult(0)] = 1;
  if (isa<OwnSamplesOp, AllSamplesOp>(op)) return true;
  if (!llvm::all_of(op->getResultTypes(), dividesBySample)) return false;
  if (isa<FeedOp, RandomOp>(op) && hasBatchDim(op->getResult(0))) rounds_[op->getResult(0)] = 1;
  if (auto reshape = dyn_cast<ReshapeOp>(op); reshape && hasBatchDim(reshape))
    return followReshape(reshape);
  if (auto concat = dyn_cast<ConcatOp>(op);
      concat && shapeOf(concat)[concat.getDim()].uses(Dim::Batch)) {
    followConcat(concat);
    return true;
  }
  if (auto slice = dyn_cast<SliceOp>(op);
      slice && shapeOf(slice.getInput())[slice.getDim()].uses(Dim::Batch))
    return followSlice(slice);
  if (auto insert = dyn_cast<InsertOp>(op);
      insert && shapeOf(insert)[insert.getDim()].uses(Dim::Batch))
    return followInsert(insert);
  if (isa<YieldOp>(op)) return true;
  if (auto custom = dyn_cast<CustomGradientOp>(op))
    return inherit(custom.getValues(), op->getResults());
  // An op without a rule is judged by its types alone.
  if (isa<HasShardingRule>(op) && !takesSamplesApart(op)) return false;
  if (op->getNumRegions() == 0) return inherit(op->getOperands(), op->getResults());
  return llvm::all_of(op->getResults(), [&](mlir::OpResult result) {
    const auto yielded = llvm::map_to_vector(op->getRegions(), [&](mlir::Region &region) {
      return region.front().back().getOperand(result.getResultNumber());
    });
    return inherit(yielded, result);
  });
}

bool SampleLayout::inherit(ValueRange sources, ValueRange results) {
  std::optional<Extent> common;
  for (const Value source : sources) {
    const std::optional<Extent> own = knownRounds(source);
    if (own && common && own != common) return false;
    if (own) common = own;
  }
  for (const Value result : results) {
    if (common && hasBatchDim(result)) rounds_[result] = *common;
  }
  return true;
}

bool SampleLayout::followReshape(ReshapeOp op) {
  const Extents from = shapeOf(op.getInput());
  const Extents to = shapeOf(op);
  const Extent leadingBefore = product(ArrayRef(from).take_front(batchDimOf(from)));
  const Extent leadingAfter = product(ArrayRef(to).take_front(batchDimOf(to)));
  const Extent &batchDim = to[batchDimOf(to)];
  const std::optional<Extent> before = knownRounds(op.getInput());
  if (before == Extent(0)) {
    rounds_[op] = 0;
    return leadingBefore == leadingAfter && batchDim.divide(from[batchDimOf(from)]);
  }
  if (!before && leadingAfter.divide(leadingBefore)) return true;
  const std::optional<Extent> after = (leadingBefore * before.value_or(1)).divide(leadingAfter);
  if (!after || !batchDim.divide(*after * Dim::Batch)) return false;
  rounds_[op] = *after;
  return true;
}

std::optional<Extent> SampleLayout::lengthOfRound(Value value, size_t dim) const {
  return shapeOf(value)[dim].divide(roundsOf(value));
}

void SampleLayout::followConcat(ConcatOp op) {
  const std::optional<Extent> round = lengthOfRound(op.getInputs().front(), op.getDim());
  const bool isRegular = round && llvm::all_of(op.getInputs(), [&](Value part) {
                           return lengthOfRound(part, op.getDim()) == round;
                         });
  rounds_[op] = isRegular ? shapeOf(op)[op.getDim()].divide(*round).value_or(0) : 0;
}

// In the backward pass, a slice takes apart what a concatenation has joined, whatever the layout.
bool SampleLayout::followSlice(SliceOp op) {
  const std::optional<Extent> round = lengthOfRound(op.getInput(), op.getDim());
  if (!round || !isWholeRounds(op.getFrom(), *round) || !isWholeRounds(op.getTo(), *round))
    return Tags::of(op).role == OpRole::Backward && op.getFrom().divide(Dim::Batch) &&
           hasBatchDim(op);
  if (knownRounds(op.getInput())) rounds_[op] = shapeOf(op)[op.getDim()].divide(*round).value_or(0);
  return true;
}

// Only the gradient of a slice of whole rounds is followed.
bool SampleLayout::followInsert(InsertOp op) {
  if (Tags::of(op).role != OpRole::Backward || knownRounds(op.getTarget()) ||
      !hasBatchDim(op.getPart()) || !Extent::of(op.getBegin()).divide(Dim::Batch))
    return false;
  const std::optional<Extent> round = lengthOfRound(op.getPart(), op.getDim());
  if (round && knownRounds(op.getPart()))
    rounds_[op] = shapeOf(op)[op.getDim()].divide(*round).value_or(0);
  return true;
}

}  // namespace fleet::passes
