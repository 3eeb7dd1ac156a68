#include "ir/mesh.h"
#include "ir/op_properties.h"
#include "ir/payload.h"
#include "passes/analysis/gradients.h"
#include "passes/analysis/samples.h"

namespace fleet::passes {

#define GEN_PASS_DEF_INSERTALLREDUCE
#include "passes/passes.h.inc"

namespace {

bool perSample(Value value) { return isPerSample(value.getType()); }

/// Whether `op` turns the length that a trainer pads to into a value that all would take as common.
bool countsPadding(Operation *op) {
  if (auto count = dyn_cast<ExtentOp>(op)) return Extent::of(count.getExtent()).usesLength();
  const auto hasLength = [](Value value) {
    return product(shapeOf(denseType(value.getType()))).usesLength();
  };
  const auto isCommon = [&](Value result) {
    return !result.use_empty() && !perSample(result) && !hasLength(result);
  };
  if (auto scan = dyn_cast<ScanOp>(op))
    return Extent::of(scan.getSteps()).usesLength() &&
           llvm::any_of(scan.getGathered().carried, isCommon);
  return llvm::any_of(op->getOperands(), hasLength) &&
         llvm::none_of(op->getOperands(), perSample) && llvm::any_of(op->getResults(), isCommon);
}

/// Whether `op` and all that follows from it has no samples and no effect, but for being named.
bool isOnlyNamed(Operation *op) {
  return isa<NameOp>(op) ||
         (mlir::isPure(op) && !isa<YieldOp>(op) && llvm::none_of(op->getResults(), perSample) &&
          llvm::all_of(op->getUsers(), isOnlyNamed));
}

/// A script may ask for a tensor's sizes only to give them to another. Those are not computed.
void dropUnusedLengths(Block &main) {
  const auto isUnused = [](ExtentOp op) { return countsPadding(op) && isOnlyNamed(op); };
  SmallVector<ExtentOp> unused;
  main.walk([&](ExtentOp op) {
    if (isUnused(op)) unused.push_back(op);
  });
  for (const ExtentOp op : unused) eraseWithUsers(op);
}

/// Whether `value` is carried by a `fleet.while`, starts as zeros, and is only added to.
bool isAccumulator(Value value) {
  const auto argument = dyn_cast<mlir::BlockArgument>(value);
  auto loop = argument ? dyn_cast<WhileOp>(argument.getOwner()->getParentOp()) : nullptr;
  if (!loop) return false;
  auto first = loop.getInitial()[argument.getArgNumber()].getDefiningOp<ConstantOp>();
  auto next = loop.getNext()[argument.getArgNumber()].getDefiningOp<AddOp>();
  return first && first.getValue() == 0 && next && next->hasOneUse() && value.hasOneUse() &&
         *value.user_begin() == next;
}

/// Follows the values of which each trainer holds one term, and completes them where needed.
class PartialValues {
 public:
  /// With `onDevices`, the ranks that share a batch are the devices of one process.
  explicit PartialValues(bool onDevices) : onDevices_(onDevices) {}

  LogicalResult visit(Operation *op) {
    if (isa<KernelOp, LaunchOp>(op))
      return op->emitOpError("is lowered; run fleet-insert-allreduce first");
    if (!layout_.follow(op)) return refuse(op);
    const auto joined = [&](Value value) { return isJoined(value); };
    if (countsPadding(op) && llvm::none_of(op->getOperands(), joined)) {
      return op->emitOpError(
          "depends on the padded length, which differs between trainers; mask the padding, and "
          "count the mask");
    }
    if (!drawsBySample(op))
      return op->emitOpError(
          "has dropout, so on several trainers its first dimension must be the batch");
    if (failed(followOpenSizes(op))) return failure();
    if (auto count = dyn_cast<ExtentOp>(op)) countAllSamples(count);
    if (auto samples = dyn_cast<AllSamplesOp>(op)) {
      Builder b(op);
      const std::string name = "samples_" + std::to_string(gathered_++);
      op->replaceAllUsesWith(
          b.make<AllGatherOp>(kTrainers, b.getStrArrayAttr({name}), samples.getInput()));
      op->erase();
      return success();
    }
    if (isa<YieldOp>(op)) return success();
    if (auto scan = dyn_cast<ScanOp>(op)) return visitResults(scan);
    if (auto loop = dyn_cast<WhileOp>(op)) return visitResults(loop);
    if (auto branch = dyn_cast<IfOp>(op)) {
      visitResults(branch);
      return success();
    }
    for (mlir::OpOperand &operand : op->getOpOperands()) {
      if (whole_.contains(operand.get())) complete(operand);
    }
    // The update may move to servers, which see only whole values.
    if (!Tags::of(op).isUpdate() && isLinear(op)) {
      partial_[op->getResult(0)] = Reduction::Sum;
      return success();
    }
    for (mlir::OpOperand &operand : op->getOpOperands()) complete(operand);
    if (auto merge = dyn_cast<SparseMergeOp>(op)) sumEntries(merge);
    if (op->hasTrait<Communicates>() || llvm::none_of(op->getOperands(), perSample)) {
      return success();
    }

    for (const Value result : op->getResults()) {
      if (perSample(result) || op->hasTrait<LocalStatistics>()) continue;
      const std::optional<Reduction> reduction = reductionOverSamples(result);
      if (!reduction) return refuse(op);
      if (product(shapeOf(denseType(result.getType()))).usesOpen()) {
        return op->emitOpError(
            "combines samples position by position, but trainers pad to different lengths");
      }
      partial_[result] = *reduction;
    }
    return success();
  }

 private:
  static LogicalResult refuse(Operation *op) {
    if (const auto mesh = Mesh::of(op->getParentOfType<ModuleOp>()); mesh && mesh->pipeline() > 1) {
      return op->emitOpError(
          "relates samples to each other, but a pipeline has only those of one micro-batch; divide "
          "the model by sharding or tensor_parallel");
    }
    return op->emitOpError("relates samples to each other, so trainers cannot share its batch");
  }

  /// One process has the whole batch, and that is what it counted. Each trainer counts its own
  /// samples at its own open sizes.
  void countAllSamples(ExtentOp op) {
    const Extent count = Extent::of(op.getExtent()).replace(Dim::Batch, Dim::GlobalBatch);
    const std::optional<Extent> each = count.divide(Dim::GlobalBatch);
    const bool isPartial = each && each->usesOpen() && !each->uses(Dim::GlobalBatch);
    op.setExtent((isPartial ? *each * Dim::Batch : count).str());
    if (isPartial) partial_[op] = Reduction::Sum;
    if (!isPartial && count.usesOpen()) ownSizes_.insert(op);
  }

  /// Whether `value` has the samples of all devices. Those come from one feed, and so its open
  /// sizes are the same on all.
  bool isJoined(Value value) const {
    return onDevices_ && product(shapeOf(denseType(value.getType()))).uses(Dim::GlobalBatch);
  }

  /// A trainer's open sizes may go into its samples' values, but not into what all must agree on.
  LogicalResult followOpenSizes(Operation *op) {
    const auto isOwn = [&](Value value) {
      return ownSizes_.contains(value) ||
             (product(shapeOf(denseType(value.getType()))).usesOpen() && !isJoined(value));
    };
    if (llvm::any_of(op->getOperands(), perSample) || llvm::none_of(op->getOperands(), isOwn))
      return success();
    if (isa<WriteOp>(op) || Tags::of(op).isUpdate()) {
      return op->emitOpError(
          "depends on an open size of the inputs, which may differ between trainers; use the size "
          "before the samples are summed");
    }
    // A term of a sum over the trainers is each trainer's own anyway.
    if (!isLinear(op)) ownSizes_.insert_range(op->getResults());
    return success();
  }

  /// Whether the op's random draws for a sample are the same wherever that is in the batch.
  bool drawsBySample(Operation *op) const {
    if (auto dropout = dyn_cast<DropoutOp>(op); dropout && !dropout.getIsTest()) {
      if (dropout.getRate() == 0 || !perSample(dropout)) return true;
      const std::optional<Extent> each = shapeOf(dropout)[0].divide(Dim::Batch);
      return each && !each->usesLength() && layout_.roundsOf(dropout.getInput()) == 1;
    }
    auto attention = dyn_cast<AttentionOp>(op);
    if (!attention || attention.getDropout() == 0) return true;
    const std::optional<Extent> each = shapeOf(attention.getQueries())[0].divide(Dim::Batch);
    return each && each->isStatic() && layout_.roundsOf(attention.getQueries()) == 1;
  }

  bool isSum(Value value) const {
    return partial_.lookup_or(value, Reduction::Max) == Reduction::Sum;
  }

  /// Whether each value is a partial sum or zeros, and at least one is a partial sum.
  bool areTerms(ArrayRef<Value> values) const {
    const auto isPartialSum = [&](Value value) { return isSum(value); };
    const auto isTerm = [&](Value value) {
      auto constant = value.getDefiningOp<ConstantOp>();
      return isSum(value) || (constant && constant.getValue() == 0) || isAccumulator(value);
    };
    return llvm::all_of(values, isTerm) && llvm::any_of(values, isPartialSum);
  }

  /// Whether applying `op` to each trainer's terms gives the terms of its result, and that result
  /// is as cheap to complete.
  bool isLinear(Operation *op) const {
    if (op->getNumResults() != 1 || perSample(op->getResult(0))) return false;
    return llvm::any_of(linearOperandsOf(op), [&](ArrayRef<unsigned> group) {
      SmallVector<Value> terms;
      for (const auto [number, operand] : llvm::enumerate(op->getOperands())) {
        if (llvm::is_contained(group, number)) {
          terms.push_back(operand);
        } else if (partial_.contains(operand) || perSample(operand)) {
          return false;
        }
      }
      return areTerms(terms) && (op->hasTrait<Pointwise>() || !outgrows(op->getResult(0), terms));
    });
  }

  static bool outgrows(Value result, ArrayRef<Value> terms) {
    int64_t elements = 0;
    for (const Value term : terms) elements += product(shapeOf(term)).constant();
    return !typeOf(result).hasStaticShape() || typeOf(result).getNumElements() > elements;
  }

  /// A result stays a partial sum if each region gives one, or zeros, as a gradient's regions do.
  void visitResults(IfOp branch) {
    for (auto [result, first, second] :
         llvm::zip_equal(branch.getOutputs(), branch.getThenRegion().front().back().getOpOperands(),
                         branch.getElseRegion().front().back().getOpOperands())) {
      if (areTerms({first.get(), second.get()})) {
        partial_[result] = Reduction::Sum;
      } else {
        complete(first);
        complete(second);
      }
    }
  }

  /// Trainers take different numbers of steps, so only a scan's sums may cover their samples.
  LogicalResult visitResults(ScanOp scan) {
    for (mlir::OpOperand &operand : scan->getOpOperands()) complete(operand);
    for (auto [sum, term] :
         llvm::zip_equal(scan->getResults(), scan.getBody()->back().getOpOperands())) {
      if (isSum(term.get()) && llvm::is_contained(scan.getGathered().summed, sum)) {
        partial_[sum] = Reduction::Sum;
      } else {
        complete(term);
      }
    }
    const auto check = [](Operation *op) -> mlir::WalkResult {
      return isa<SumTermsOp, AllReduceOp>(op) ? refuse(op->getOperand(0).getDefiningOp())
                                              : success();
    };
    return failure(scan.walk(check).wasInterrupted());
  }

  /// The condition is whole, so all trainers take the same rounds, and can communicate in each.
  LogicalResult visitResults(WhileOp loop) {
    for (mlir::OpOperand &operand : loop->getOpOperands()) complete(operand);
    for (mlir::OpOperand &next : loop.getBody()->back().getOpOperands()) {
      const unsigned number = next.getOperandNumber();
      if (number < loop.getNumResults() && isSum(next.get()) &&
          isAccumulator(loop.getBody()->getArgument(number))) {
        partial_[loop.getResult(number)] = Reduction::Sum;
      } else {
        complete(next);
      }
    }
    const auto isOwn = [&](Value value) { return ownSizes_.contains(value); };
    const auto check = [&](Operation *op) {
      return mlir::WalkResult(failure(op->hasTrait<Communicates>()));
    };
    const bool mayDiffer = llvm::any_of(valuesUsedBy(loop), isOwn) ||
                           llvm::any_of(loop.getBody()->back().getOperands(), isOwn);
    if (!mayDiffer) return success();
    ownSizes_.insert_range(llvm::make_filter_range(
        loop.getOutputs(), [&](Value result) { return !perSample(result) && !isSum(result); }));
    if (!loop.walk(check).wasInterrupted()) return success();
    return loop.emitOpError(
        "sums over the samples in each round, but uses an open size that may differ between "
        "trainers");
  }

  void complete(mlir::OpOperand &operand) {
    if (partial_.contains(operand.get())) operand.set(whole(operand.get()));
  }

  Value whole(Value value) {
    Value &result = whole_[value];
    if (result) return result;
    NameOp name = findName(value);
    Builder b(value.getDefiningOp());
    // One op can give the gradients of several parameters.
    if (name && Tags::of(name).serves) b.tags.serves = Tags::of(name).serves;
    b.setInsertionPointAfterValue(value);
    const mlir::ArrayAttr payload = b.getArrayAttr(payloadFor(b, name));
    const Reduction kind = partial_.at(value);
    result = kind == Reduction::Sum ? b.apply<SumTermsOp>(kTrainers, payload, value)
                                    : b.apply<AllReduceOp>(kind, kTrainers, payload, value);
    return result;
  }

  /// The payload of a value with this name, which may be null.
  Attribute payloadFor(Builder &b, NameOp name) {
    if (!name) return b.getStringAttr("partial_" + llvm::Twine(unnamed_++));
    if (const std::optional<StringRef> parameter = name.getGradientOf())
      return gradientPayload(b.getContext(), *parameter);
    return name.getLabelAttr();
  }

  static void sumEntries(SparseMergeOp merge) {
    if (!perSample(merge.getInput())) return;
    Builder b(merge);
    b.tags.role = OpRole::Backward;
    Attribute payload = b.getStringAttr("sparse");
    if (b.tags.serves) payload = gradientPayload(b.getContext(), b.tags.serves.getValue());
    merge.getInputMutable().set(
        b.apply<SumTermsOp>(kTrainers, b.getArrayAttr(payload), merge.getInput()));
  }

  bool onDevices_;
  SampleLayout layout_;
  DenseMap<Value, Reduction> partial_;
  DenseMap<Value, Value> whole_;
  DenseSet<Value> ownSizes_;  ///< Values that depend on this trainer's open sizes.
  int unnamed_ = 0, gathered_ = 0;
};

struct InsertAllReduce : impl::InsertAllReduceBase<InsertAllReduce> {
  using InsertAllReduceBase::InsertAllReduceBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FuncOp main = findFunc(module, kMain);
    if (!findFunc(module, kStartup) || !main || findGroup(module, kTrainers) || trainers < 1) {
      mlir::emitError(module.getLoc(),
                      "expected at least one trainer, and a program for one process");
      return signalPassFailure();
    }
    if (auto pending = main.getOps<MinimizeOp>(); !pending.empty()) {
      (*pending.begin()).emitOpError("has no update yet; run fleet-apply-optimizer first");
      return signalPassFailure();
    }
    if (lockstep < 0 || (lockstep > 0 && trainers % lockstep != 0)) {
      mlir::emitError(module.getLoc(), "lockstep must be 0, or divide the number of trainers");
      return signalPassFailure();
    }
    Builder b(module.getBody(), module.getLoc());
    b.setInsertionPointToStart(module.getBody());
    auto group = b.make<GroupOp>(kTrainers, trainers);
    if (lockstep > 0 && lockstep < trainers) group.setLockstep(lockstep.getValue());
    if (hierarchical) module->setAttr(kHierarchicalAttr, b.getUnitAttr());
    if (group.getLockstepSize() == 1) return;

    dropUnusedLengths(*main.getBody());
    SmallVector<Operation *> ops;
    main.walk([&](Operation *op) { ops.push_back(op); });
    PartialValues values(/*onDevices=*/lockstep > 0);
    if (llvm::any_of(ops, [&](Operation *op) { return failed(values.visit(op)); })) {
      signalPassFailure();
    }
  }
};

}  // namespace
}  // namespace fleet::passes
