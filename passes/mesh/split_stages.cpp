#include "passes/distribution/collectives.h"
#include "passes/distribution/server.h"
#include "passes/mesh/micro_batches.h"

namespace fleet::passes {

#define GEN_PASS_DEF_SPLITSTAGES
#include "passes/passes.h.inc"

namespace {

constexpr int64_t kEveryStage = -1;

std::string stageName(int64_t stage) { return "stage" + std::to_string(stage); }

int64_t holderOf(Operation *var) {
  const auto stage = var->getAttrOfType<mlir::IntegerAttr>(kStageAttr);
  return stage ? stage.getInt() : kEveryStage;
}

/// Finds the stage of each op: that of its operands. Scalars go to the stage of the other operands.
/// All stages run an op whose operands are in none or still in several, and then exchange those.
class StagePlacement {
 public:
  explicit StagePlacement(Block &main) : main_(main) {}

  LogicalResult run() {
    placeState();
    if (failed(place(main_))) return failure();
    // The variables that add up micro-batches have their stages only now.
    main_.walk([&](Operation *access) {
      if (isa<ReadOp, WriteOp>(access) && varOf(access).getPurpose() == Purpose::MicroBatchSum)
        stages_[access] = holderOf(varOf(access));
    });
    coalesceCollectives(main_, kStagesAxis);
    return success();
  }

  [[nodiscard]] int64_t of(Operation *op) const { return stages_.lookup_or(op, kEveryStage); }
  [[nodiscard]] int64_t of(Value value) const {
    auto arrival = value.getDefiningOp<HandOverOp>();
    return arrival ? arrival.getTargetAttr().getInt() : of(value.getDefiningOp());
  }

 private:
  VarOp varOf(Operation *access) { return vars_.find(access, accessedVar(access)); }

  /// An optimizer's state goes with its parameter.
  void placeState() {
    main_.walk([&](WriteOp write) {
      const Tags tags = Tags::of(write);
      VarOp parameter =
          tags.isUpdate() && tags.serves ? vars_.find(write, tags.serves.getValue()) : nullptr;
      if (parameter && parameter->hasAttr(kStageAttr))
        varOf(write)->setAttr(kStageAttr, parameter->getAttr(kStageAttr));
    });
  }

  LogicalResult place(Block &block) {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
      auto loop = dyn_cast<MicroBatchesOp>(op);
      if (failed(loop ? place(*loop.getBody()) : place(op))) return failure();
    }
    return success();
  }

  LogicalResult place(Operation *op) {
    llvm::SmallSetVector<int64_t, 2> stages, ofTensors;
    for (const Value value : valuesUsedBy(op)) {
      stages.insert(of(value));
      if (of(value) != kEveryStage && denseType(value.getType()).getRank() > 0)
        ofTensors.insert(of(value));
    }
    if (auto departure = dyn_cast<HandOverOp>(op))
      stages.insert(departure.getSourceAttr().getInt());
    op->walk([&](Operation *access) {
      if (isa<ReadOp, WriteOp>(access)) stages.insert(holderOf(varOf(access)));
    });
    stages.remove(kEveryStage);
    if (stages.empty()) return success();

    const bool isInLoop = op->getBlock() != &main_;
    const bool writesCommon = isa<WriteOp>(op) && holderOf(varOf(op)) == kEveryStage;
    if (writesCommon && varOf(op).getPurpose() == Purpose::MicroBatchSum) {
      varOf(op)->setAttr(kStageAttr, Builder(op).getI64IntegerAttr(stages[0]));
    } else if (auto name = dyn_cast<NameOp>(op); name && !isFloatScalar(name.getValue())) {
      name.erase();
      return success();
    } else if (stages.size() > 1 || writesCommon || name) {
      if (isInLoop) return op->emitOpError("relates two stages of the pipeline in one micro-batch");
      if (ofTensors.size() != 1 || !op->hasTrait<Pointwise>()) return runEverywhere(op);
      stages_[op] = ofTensors[0];
      return shareOperands(op);
    }
    stages_[op] = stages[0];
    return success();
  }

  static bool isFloatScalar(Value value) {
    return value.getType() == tensorType({}, mlir::Float32Type::get(value.getContext()));
  }

  LogicalResult runEverywhere(Operation *op) {
    stages_.erase(op);
    const auto isHeld = [&](Operation *access) {
      return mlir::WalkResult(
          failure(isa<ReadOp, WriteOp>(access) && holderOf(varOf(access)) != kEveryStage));
    };
    if (op->walk(isHeld).wasInterrupted() || isa<HandOverOp>(op))
      return op->emitOpError("needs a variable in another stage of the pipeline than its own");
    return shareOperands(op);
  }

  /// Gives all stages the operands that are not in the op's own.
  LogicalResult shareOperands(Operation *op) {
    for (Value value : valuesUsedBy(op)) {
      if (of(value) == kEveryStage || of(value) == of(op)) continue;
      if (!denseType(value.getType()).getElementType().isF32()) {
        if (failed(runEverywhere(value.getDefiningOp()))) return failure();
        continue;
      }
      Value &common = shared_[value];
      if (!common) {
        Builder b(value.getDefiningOp());
        b.setInsertionPointAfterValue(value);
        // Gradient merge must defer an exchange for the update in every stage, with or without it.
        if (Tags::of(op).isUpdate() && !b.tags.isUpdate()) b.tags = {.role = OpRole::Optimize};
        common = b.apply<AllReduceOp>(
            Reduction::Sum, kStagesAxis,
            b.getStrArrayAttr({"shared_" + std::to_string(shared_.size())}), value);
      }
      value.replaceUsesWithIf(common,
                              [&](mlir::OpOperand &use) { return op->isAncestor(use.getOwner()); });
    }
    return success();
  }

  Block &main_;
  VarIndex vars_;
  DenseMap<Operation *, int64_t> stages_;
  DenseMap<Value, Value> shared_;
};

/// Copies the ops of one stage.
class StageBuilder {
 public:
  StageBuilder(const StagePlacement &placement, int64_t stage, int64_t inFlight)
      : placement_(placement), stage_(stage), inFlight_(inFlight) {}

  void build(RoleOp whole, RoleOp role) {
    Builder b(role.getBody(), role.getLoc());
    DenseSet<StringRef> absent;
    for (VarOp var : whole.getOps<VarOp>()) {
      if (isHere(holderOf(var))) {
        b.clone(*var);
      } else {
        absent.insert(var.getName());
      }
    }
    b.clone(*findFunc(whole, kStartup))->walk([&](WriteOp write) {
      if (absent.contains(write.getVar())) write.erase();
    });
    b.loc = findFunc(whole, kMain).getLoc();
    copy(*findFunc(whole, kMain).getBody(), b.make<FuncOp>(kMain).getRegion().emplaceBlock());
    eraseDeadOps(role);
  }

 private:
  [[nodiscard]] bool isHere(int64_t stage) const { return stage == kEveryStage || stage == stage_; }

  void copy(Block &from, Block &to) {
    for (Operation &op : from) {
      Builder b(&to, op.getLoc(), Tags::of(&op));
      if (auto handOver = dyn_cast<HandOverOp>(op)) {
        copy(b, handOver);
      } else if (auto loop = dyn_cast<MicroBatchesOp>(op)) {
        auto own = cast<MicroBatchesOp>(b.cloneWithoutRegions(op, copies_));
        own.setInFlight(std::min<uint64_t>(inFlight_, loop.getCount()));
        Block &body = own.getRegion().emplaceBlock();
        for (const Value argument : loop.getBody()->getArguments())
          copies_.map(argument, body.addArgument(argument.getType(), argument.getLoc()));
        copy(*loop.getBody(), body);
      } else if (isHere(placement_.of(&op))) {
        // Only an exchange among the stages has operands that are elsewhere.
        for (const Value operand : op.getOperands()) {
          if (!copies_.contains(operand)) copies_.map(operand, b.constant(0, operand.getType()));
        }
        b.clone(op, copies_);
      }
    }
  }

  void copy(Builder &b, HandOverOp op) {
    const mlir::ArrayAttr name = b.getStrArrayAttr({"hand_over_" + std::to_string(count_++)});
    const int64_t source = op.getSourceAttr().getInt();
    const int64_t target = op.getTargetAttr().getInt();
    if (source == stage_) b.make<SendOp>(stageName(target), name, copies_.lookup(op.getInput()));
    if (target == stage_)
      copies_.map(op.getResult(), b.apply<RecvOp>(op.getType(), stageName(source), name));
  }

  const StagePlacement &placement_;
  int64_t stage_, inFlight_;
  mlir::IRMapping copies_;
  int count_ = 0;
};

struct SplitStages : impl::SplitStagesBase<SplitStages> {
  using SplitStagesBase::SplitStagesBase;

  void runOnOperation() override {
    if (failed(split())) signalPassFailure();
  }

  LogicalResult split() {
    ModuleOp module = getOperation();
    const FailureOr<Mesh> mesh = meshOf(module, getArgument());
    if (failed(mesh)) return failure();
    auto whole = module.lookupSymbol<RoleOp>(kTrainerRole);
    constexpr int64_t kMostMicroBatches = 4096;
    if (!whole || microBatches < 1 || microBatches > kMostMicroBatches) {
      return mlir::emitError(module.getLoc())
             << "pipeline needs the result of fleet-split-roles, and accumulate_steps from 1 to "
             << kMostMicroBatches;
    }
    Block &main = *findFunc(whole, kMain).getBody();
    for (NameOp name : llvm::make_early_inc_range(main.getOps<NameOp>())) {
      if (!denseType(name.getValue().getType()).getShape().empty()) name.erase();
    }
    eraseDeadOps(whole);
    FailureOr<MicroBatchesOp> loop = loopOverMicroBatches(main, microBatches);
    if (failed(loop)) return failure();
    if (largest > 0) loop->setLargest(largest);
    eraseDeadOps(whole);
    StagePlacement placement(main);
    if (failed(placement.run())) return failure();

    const int64_t size = mesh->trainers() / mesh->pipeline();
    for (int64_t stage = 0; stage < mesh->pipeline(); ++stage) {
      auto role = Builder(whole).make<RoleOp>(stageName(stage), kTrainers, stage * size,
                                              (stage + 1) * size);
      role.getRegion().emplaceBlock();
      StageBuilder(placement, stage, forwardFirst ? microBatches : mesh->pipeline() - stage)
          .build(whole, role);
    }
    whole.erase();
    return success();
  }
};

}  // namespace
}  // namespace fleet::passes
