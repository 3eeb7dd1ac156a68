#include "passes/analysis/gradients.h"
#include "passes/analysis/samples.h"

namespace fleet::passes {

#define GEN_PASS_DEF_GATHERSAMPLES
#include "passes/passes.h.inc"

namespace {

/// [before, samples, after]: how a tensor's elements lie around its samples.
std::optional<Extents> aroundSamples(ArrayRef<Extent> shape, const Extent &rounds, Dim samples) {
  const Extent before = product(shape.take_front(batchDimOf(shape)));
  const std::optional<Extent> after = product(shape).divide(before * rounds * Dim::Batch);
  if (!after || !(before * rounds * *after).isStatic()) return std::nullopt;
  return Extents{before * rounds, samples, *after};
}

/// Changes the ops that relate samples, one by one, to work on the samples of all trainers.
class SampleGatherer {
 public:
  LogicalResult visit(Operation *op) {
    const llvm::SetVector<Value> used = valuesUsedBy(op);
    const bool followsWhole =
        llvm::any_of(used, [&](Value value) { return whole_.contains(value); });
    if (!followsWhole && !relatesSamples(op)) return success();
    for (const Value value : used) {
      if (!isPerSample(value.getType())) continue;
      const Value all = allOf(value, op);
      if (!all) return refuse(op, value);
      op->walk([&](Operation *user) { user->replaceUsesOfWith(value, all); });
    }
    const SmallVector<Type> types(op->getResultTypes());
    op->walk(coverAllSamples);
    for (auto [result, type] : llvm::zip_equal(op->getResults(), types)) {
      if (isPerSample(type)) shareOut(result, shapeOf(type));
    }
    return success();
  }

 private:
  static LogicalResult refuse(Operation *op, Value value) {
    return op->emitOpError(
               "relates samples to each other, but trainers cannot join their parts of ")
           << describe(shapeOf(value)) << "; it needs the same fixed sizes for each sample";
  }

  bool relatesSamples(Operation *root) {
    const auto check = [&](Operation *op) -> mlir::WalkResult {
      if (!layout_.follow(op)) return failure();
      const auto hasSamples = [](Type type) { return isPerSample(type); };
      if (op->getNumRegions() > 0 || op->hasTrait<LocalStatistics>() ||
          llvm::none_of(op->getOperandTypes(), hasSamples))
        return success();
      return success(llvm::all_of(op->getResults(), [&](Value result) {
        return hasSamples(result.getType()) || reductionOverSamples(result);
      }));
    };
    return root->walk(check).wasInterrupted();
  }

  static void coverAllSamples(Operation *op) {
    for (Value result : op->getResults()) result.setType(joinedType(result.getType()));
    for (mlir::Region &region : op->getRegions()) {
      for (Value argument : region.getArguments()) argument.setType(joinedType(argument.getType()));
    }
    const auto joined = [](StringRef extent) {
      return Extent::of(extent).replace(Dim::Batch, Dim::GlobalBatch).str();
    };
    if (auto random = dyn_cast<RandomOp>(op)) random.setFirst("0");
    if (auto insert = dyn_cast<InsertOp>(op)) insert.setBegin(joined(insert.getBegin()));
    if (auto slice = dyn_cast<SliceOp>(op)) {
      slice.setBegin(joined(slice.getBegin()));
      slice.setEnd(joined(slice.getEnd()));
    }
  }

  /// Gives the users of `result` this trainer's samples of it, if it has a part for each sample.
  void shareOut(Value result, ArrayRef<Extent> shape) {
    const std::optional<Extents> around = aroundSamples(shape, 1, Dim::GlobalBatch);
    if (!around) {
      whole_.insert(result);
      return;
    }
    const SmallVector<mlir::OpOperand *> uses(llvm::make_pointer_range(result.getUses()));
    Builder b(result.getDefiningOp());
    b.setInsertionPointAfterValue(result);
    const Value own = b.reshape(apply<OwnSamplesOp>(b, result, *around), shape);
    for (mlir::OpOperand *use : uses) use->set(own);
    const auto altersGradient = [](Operation *user) {
      auto name = dyn_cast<NameOp>(user);
      return name && (name.getStopGradient() || name.getClipError());
    };
    layout_.assumeInOrder(own);
    if (llvm::none_of(own.getUsers(), altersGradient)) all_[own] = result;
  }

  /// Applies `Op` to `x`, seen as [before, samples, after], with the samples in front.
  template <typename Op>
  static Value apply(Builder &b, Value x, ArrayRef<Extent> around) {
    if (around[0] == 1) return b.apply<Op>(b.reshape(x, around.drop_front()));
    return b.transpose(b.apply<Op>(b.transpose(b.reshape(x, around), {1, 0, 2})), {1, 0, 2});
  }

  /// `value` for the samples of all trainers. Null if they cannot be joined.
  Value allOf(Value value, Operation *user) {
    if (const Value known = all_.lookup(value)) return known;
    Builder b(user);
    Operation *op = value.getDefiningOp();
    const auto joinedOperands = [&]() -> Value {
      mlir::IRMapping operands;
      for (const Value operand : op->getOperands()) {
        if (!isPerSample(operand.getType())) continue;
        operands.map(operand, allOf(operand, user));
        if (!operands.lookup(operand)) return {};
      }
      Operation *copy = b.clone(*op, operands);
      coverAllSamples(copy);
      return copy->getResult(0);
    };
    // What each trainer can make up needs no exchange.
    if (isa<ConstantOp, IotaOp>(op)) return all_[value] = joinedOperands();
    const std::optional<Extents> around =
        aroundSamples(shapeOf(value), layout_.roundsOf(value), Dim::Batch);
    if (!around) return isa<ConcatOp>(op) ? joinedOperands() : Value();
    return all_[value] = b.reshape(apply<AllSamplesOp>(b, value, *around),
                                   shapeOf(joinedType(value.getType())));
  }

  SampleLayout layout_;
  DenseMap<Value, Value> all_;  ///< For a value of this trainer's samples, that of all trainers'.
  DenseSet<Value> whole_;       ///< The values of all trainers' samples that cannot be shared out.
};

struct GatherSamples : impl::GatherSamplesBase<GatherSamples> {
  void runOnOperation() override {
    FuncOp main = mainAt(getOperation(), Stage::Forward, getArgument()).value_or(nullptr);
    if (!main) return signalPassFailure();
    SampleGatherer gatherer;
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(*main.getBody()))) {
      if (failed(gatherer.visit(op))) return signalPassFailure();
    }
    eraseDeadOps(main);
  }
};

}  // namespace
}  // namespace fleet::passes
