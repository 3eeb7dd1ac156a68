#include "passes/mesh/micro_batches.h"

#include "passes/analysis/samples.h"
#include "passes/training/update.h"

namespace fleet::passes {
namespace {

class MicroBatchLoop {
 public:
  explicit MicroBatchLoop(Block &main) : main_(main) {}

  FailureOr<MicroBatchesOp> run(int64_t count) {
    separateCounts();
    findInner();
    Builder b(&main_, main_.getParentOp()->getLoc());
    auto loop =
        b.make<MicroBatchesOp>(count, uint64_t{1}, inputs_.getArrayRef(), mlir::IntegerAttr());
    Block &body = loop.getRegion().emplaceBlock();
    for (Value input : inputs_) {
      input.replaceUsesWithIf(body.addArgument(input.getType(), input.getLoc()),
                              [&](mlir::OpOperand &use) { return isInner(use.getOwner()); });
    }
    const SmallVector<Operation *> late = findLate(loop);
    for (Operation *op : late) {
      if (const auto user = llvm::find_if(op->getUsers(), [&](Operation *x) { return isInner(x); });
          user != op->user_end())
        return refuse(*user);
    }
    auto turn = Builder(&body, b.loc).make<TurnOp>();
    for (Operation *op : inner_)
      op->moveBefore(&body,
                     Tags::of(op).role == OpRole::Forward ? turn->getIterator() : body.end());
    for (Operation *op : late) op->moveBefore(&main_, main_.end());
    for (const auto [number, sum] : llvm::enumerate(sums_)) {
      if (failed(accumulate(loop, sum, number))) return failure();
    }
    return loop;
  }

 private:
  static LogicalResult refuse(Operation *op) {
    return op->emitOpError(
        "needs a result of all samples, but a pipeline has only those of one micro-batch");
  }

  bool isInner(Operation *op) const { return inner_.contains(main_.findAncestorOpInBlock(*op)); }

  /// A sum that the feeds alone give, such as the number of tokens, is taken ahead over the whole
  /// batch, since each micro-batch may need it.
  void separateCounts() {
    DenseSet<Operation *> ofModel;
    mlir::IRMapping copies;
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(main_))) {
      const auto isOfModel = [&](Value value) { return ofModel.contains(value.getDefiningOp()); };
      if (isa<HandOverOp>(op) || llvm::any_of(valuesUsedBy(op), isOfModel) ||
          (isa<ReadOp>(op) && vars_.find(op, accessedVar(op))->hasAttr(kStageAttr))) {
        ofModel.insert(op);
      } else if (isa<FeedOp>(op) ||
                 (isa<CheckIndicesOp>(op) && op->getOperand(0).getDefiningOp<FeedOp>())) {
        ahead_.insert(op);
      } else if (isa<ReduceOp>(op) && touchesSamples(op) &&
                 !isPerSample(op->getResult(0).getType())) {
        Builder b(op);
        op->setOperand(0, copyAhead(b, op->getOperand(0), copies));
        ahead_.insert(op);
      }
    }
  }

  Value copyAhead(Builder &b, Value value, mlir::IRMapping &copies) {
    Operation *op = value.getDefiningOp();
    if (!isPerSample(value.getType()) || ahead_.contains(op)) return value;
    if (!copies.contains(value)) {
      for (const Value operand : valuesUsedBy(op)) copyAhead(b, operand, copies);
      ahead_.insert(b.clone(*op, copies));
    }
    return copies.lookup(value);
  }

  void findInner() {
    // Each micro-batch moves batch norm's running statistics.
    DenseSet<StringRef> moved;
    for (WriteOp write : main_.getOps<WriteOp>()) {
      if (vars_.find(write, write.getVar()).getKind() == VarKind::Buffer)
        moved.insert(write.getVar());
    }
    DenseSet<Value> statistics;
    for (Operation &op : main_) {
      const auto isStatistic = [&](Value value) { return statistics.contains(value); };
      const bool hasSamples = touchesSamples(&op);
      if (ahead_.contains(&op) || (!hasSamples && !moved.contains(accessedVar(&op)) &&
                                   llvm::none_of(valuesUsedBy(&op), isStatistic)))
        continue;
      inner_.insert(&op);
      for (const Value value : valuesUsedBy(&op)) {
        if (isPerSample(value.getType()) && ahead_.contains(value.getDefiningOp()))
          inputs_.insert(value);
      }
      for (const Value result : op.getResults()) {
        if (isPerSample(result.getType()) || result.use_empty()) continue;
        if (hasSamples && !op.hasTrait<LocalStatistics>()) {
          sums_.insert(result);
        } else {
          statistics.insert(result);
        }
      }
    }
  }

  /// The ops that follow the loop.
  SmallVector<Operation *> findLate(Operation *loop) const {
    llvm::SetVector<Operation *> late;
    const auto isLate = [&](Value value) {
      return sums_.contains(value) || late.contains(value.getDefiningOp());
    };
    for (Operation &op : main_) {
      if (&op != loop && !inner_.contains(&op) &&
          (Tags::of(&op).isUpdate() || llvm::any_of(valuesUsedBy(&op), isLate)))
        late.insert(&op);
    }
    return SmallVector<Operation *>(late.getArrayRef());
  }

  LogicalResult accumulate(MicroBatchesOp loop, Value sum, size_t number) {
    Operation *op = sum.getDefiningOp();
    const SmallVector<mlir::OpOperand *> uses(llvm::make_pointer_range(sum.getUses()));
    for (mlir::OpOperand *use : uses) {
      if (loop->isAncestor(use->getOwner())) return refuse(use->getOwner());
    }
    if (reductionOverSamples(sum) != Reduction::Sum || !typeOf(sum).hasStaticShape())
      return refuse(op);
    Builder b(op);
    b.setInsertionPoint(loop);
    VarOp var = declareState(
        b, "@SUMMED" + llvm::Twine(number),
        tensorType(shapeOf(sum), isHalf(sum) ? b.getF32Type() : typeOf(sum).getElementType()), 0);
    var.setPurpose(Purpose::MicroBatchSum);
    b.write(var, b.constant(0, VarOp(var).getType()));
    b.setInsertionPointAfter(op);
    const Expr term = isHalf(sum) ? b.toFloats(sum) : b(sum);
    b.write(var, b.read(var) + term);
    b.setInsertionPointAfter(loop);
    const Value total = b.read(var);
    const Value asBefore = isHalf(sum) ? b.convert(total, typeOf(sum).getElementType()) : total;
    for (mlir::OpOperand *use : uses) {
      if (isHalf(sum) && isa<CastOp>(use->getOwner()))
        use->getOwner()->getResult(0).replaceAllUsesWith(total);
      use->set(asBefore);
    }
    return success();
  }

  Block &main_;
  VarIndex vars_;
  DenseSet<Operation *> ahead_;  ///< The ops on the samples of the whole batch.
  llvm::SetVector<Operation *> inner_;
  llvm::SetVector<Value> inputs_, sums_;
};

}  // namespace

FailureOr<MicroBatchesOp> loopOverMicroBatches(Block &main, int64_t count) {
  return MicroBatchLoop(main).run(count);
}

}  // namespace fleet::passes
