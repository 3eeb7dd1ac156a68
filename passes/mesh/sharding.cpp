#include "ir/payload.h"
#include "ir/sharding_rule.h"
#include "passes/analysis/gradients.h"
#include "passes/analysis/sums.h"
#include "passes/analysis/whole_parameters.h"
#include "passes/mesh/gathers.h"

namespace fleet::passes {

#define GEN_PASS_DEF_SHARDING
#include "passes/passes.h.inc"

namespace {

/// Gives each rank one run of the elements of `var`.
CutAttr cutAmong(VarOp var, int64_t ranks) {
  const int64_t elements = var.getType().getNumElements();
  return CutAttr::get(var.getContext(), kShardingAxis, 1, elements, 1,
                      llvm::divideCeilSigned(elements, ranks));
}

/// Makes the update of one parameter work on this trainer's run of its elements.
class UpdateShard {
 public:
  UpdateShard(VarOp parameter, SmallVector<Operation *> ops, int64_t ranks, int stage)
      : parameter_(parameter),
        ops_(std::move(ops)),
        whole_(shapeOf(parameter.getType())),
        stage_(stage),
        cut_(cutAmong(parameter, ranks)) {}

  /// The first op of the update that cannot work on a run of the elements. Null if all can.
  [[nodiscard]] Operation *findObstacle() const {
    const auto isScalar = [](Value value) { return denseType(value.getType()).getRank() == 0; };
    const auto takesRuns = [&](Operation *op) {
      llvm::SetVector<Value> values = valuesUsedBy(op);
      values.insert_range(op->getResults());
      return op->getNumRegions() == 0 && (!accessedVar(op).empty() || treatsElementsAlike(op)) &&
             llvm::all_of(values, [&](Value value) { return isScalar(value) || isWhole(value); });
    };
    const auto *found = llvm::find_if_not(ops_, takesRuns);
    return found == ops_.end() ? nullptr : *found;
  }

  void run(VarIndex &vars) {
    for (Operation *op : ops_) {
      for (mlir::OpOperand &use : op->getOpOperands()) {
        if (isWhole(use.get()) && !Tags::of(use.get().getDefiningOp()).isUpdate())
          use.set(shardOfGradient(use.get()));
      }
    }
    for (const SumTermsOp sum : replaced_) eraseIfOnlyNamed(sum);
    int sums = 0;
    llvm::SetVector<VarOp> held;
    for (Operation *op : ops_) {
      Builder b(op);
      VarOp var = isa<ReadOp, WriteOp>(op) ? vars.find(op, accessedVar(op)) : nullptr;
      if (var == parameter_ && stage_ < 3) {
        accessWhole(b, op);
        continue;
      }
      if (var && var.getType().getRank() > 0) held.insert(var);
      for (Value result : op->getResults()) {
        if (isWhole(result)) result.setType(tensorType(part(), typeOf(result).getElementType()));
      }
      if (auto reduce = dyn_cast<ReduceOp>(op)) {
        reduce.setDims({0});
        maskPadding(b, reduce);
        completeOver(kShardingAxis, reduce.getKind(), reduce,
                     parameter_.getName() + ".reduce_" + llvm::Twine(sums++));
      }
    }
    for (const VarOp var : held) cutVariable(var, cut_, part());
  }

 private:
  [[nodiscard]] Extents part() const { return {cut_.getChunk()}; }
  [[nodiscard]] bool isWhole(Value value) const {
    return isa<RankedTensorType>(value.getType()) && shapeOf(value) == whole_;
  }

  /// The update may have made anything of the zeros that pad the last runs.
  void maskPadding(Builder &b, ReduceOp reduce) const {
    if (cut_.getChunk() * sizeOfAxis(reduce, kShardingAxis) == cut_.getExtent()) return;
    const Expr first = coordinateOn(b, kShardingAxis) * static_cast<double>(cut_.getChunk());
    const Expr isFilled =
        compare(b.iota(part(), 0) + first, Predicate::Lt, static_cast<double>(cut_.getExtent()));
    const Type element = reduce.getType().getElementType();
    const double least = element.isF32() ? -std::numeric_limits<double>::infinity()
                                         : -std::exp2(element.getIntOrFloatBitWidth() - 1);
    reduce.getInputMutable().set(
        b.select(isFilled, b(reduce.getInput()), reduce.getKind() == Reduction::Sum ? 0 : least));
  }

  /// Below stage 3, each trainer keeps all of the parameter.
  void accessWhole(Builder &b, Operation *op) {
    if (isa<WriteOp>(op)) {
      const Value stacked = stackShards(b, parameter_.getName(), op->getOperand(0)).getResult(0);
      return op->setOperand(0, joinShards(b, stacked, whole_));
    }
    Value whole = op->getResult(0);
    const SmallVector<mlir::OpOperand *> uses(llvm::make_pointer_range(whole.getUses()));
    b.setInsertionPointAfter(op);
    const Value own = partOf(b, whole, cut_, part());
    for (mlir::OpOperand *use : uses) use->set(own);
  }

  Value shardOfGradient(Value gradient) {
    Value &shard = shards_[gradient];
    if (shard) return shard;
    Builder b(ops_.front());
    // From stage 2 on, a gradient is cut as soon as it is there, and not when the update needs it.
    if (stage_ > 1) {
      b.setInsertionPointAfterValue(gradient);
      b.tags.role = OpRole::Backward;
    }
    auto total = gradient.getDefiningOp<SumTermsOp>();
    if (!total) return shard = partOf(b, gradient, cut_, part());
    replaced_.insert(total);
    const Expr padded = padForCut(b, total.getTerm(), cut_);
    const Value terms = b.reshape(padded, product(padded.shape()));
    const mlir::ArrayAttr name =
        b.getArrayAttr(gradientPayload(b.getContext(), parameter_.getName()));
    shard =
        b.apply<ReduceScatterOp>(tensorType(part(), b.getF32Type()), kShardingAxis, name, terms);
    if (findGroup(parameter_, kDataAxis))
      shard = b.apply<AllReduceOp>(Reduction::Sum, kDataAxis, name, shard);
    return shard;
  }

  VarOp parameter_;
  SmallVector<Operation *> ops_;
  Extents whole_;
  int stage_;
  CutAttr cut_;
  DenseMap<Value, Value> shards_;
  llvm::SetVector<SumTermsOp> replaced_;
};

struct Sharding : impl::ShardingBase<Sharding> {
  using ShardingBase::ShardingBase;

  void runOnOperation() override {
    if (failed(shard())) signalPassFailure();
  }

  LogicalResult shard() {
    ModuleOp module = getOperation();
    const auto found = meshAndMainAt(module, Stage::Replicated, getArgument());
    if (failed(found)) return failure();
    auto [mesh, main] = *found;
    if (stage < 1 || stage > 3 || !std::isgreater(segmentMegabytes, 0)) {
      return mlir::emitError(
          module.getLoc(),
          "sharding needs a stage from 1 to 3, and a positive segment_broadcast_MB");
    }
    if (mesh.sharding() == 1) return success();

    VarIndex vars;
    llvm::MapVector<VarOp, SmallVector<Operation *>> updates;
    DenseMap<VarOp, SmallVector<ReadOp>> modelReads;
    DenseMap<VarOp, Operation *> otherAccesses;
    module.walk([&](Operation *op) {
      const Tags tags = Tags::of(op);
      const bool isInMain = op->getParentOp() == main;
      if (isInMain && tags.isUpdate() && tags.serves) {
        if (const VarOp var = vars.find(op, tags.serves.getValue())) updates[var].push_back(op);
      } else if (auto read = dyn_cast<ReadOp>(op); read && isInMain) {
        modelReads[vars.find(op, read.getVar())].push_back(read);
      } else if (read || (isa<WriteOp>(op) && main->isAncestor(op))) {
        otherAccesses.try_emplace(vars.find(op, accessedVar(op)), op);
      }
    });
    SmallVector<ReadOp> gathered;
    bool dividesAny = false;
    WholeParameters whole;
    for (VarOp var : module.getOps<VarOp>()) {
      if (stage < 3 || var.getKind() == VarKind::State || updates.contains(var) ||
          var.getType().getNumElements() == 1)
        continue;
      if (var.getTable() || otherAccesses.contains(var)) {
        whole.add(var, var,
                  "a hash table, or a variable that the forward pass changes, is not sharded");
        continue;
      }
      const CutAttr cut = cutAmong(var, mesh.sharding());
      cutVariable(var, cut, Extent(cut.getChunk()));
      llvm::append_range(gathered, modelReads[var]);
      dividesAny = true;
    }
    for (auto &[parameter, ops] : updates) {
      if (VarOp(parameter).getType().getNumElements() == 1) continue;
      Operation *access = stage == 3 ? otherAccesses.lookup(parameter) : nullptr;
      const int own = access != nullptr ? 2 : stage;
      UpdateShard update(parameter, std::move(ops), mesh.sharding(), own);
      if (Operation *obstacle = update.findObstacle()) {
        whole.add(parameter, obstacle, "cannot work on a run of the elements");
        continue;
      }
      if (access != nullptr)
        whole.add(parameter, access, "needs all the elements, so only the update is divided");
      dividesAny = true;
      update.run(vars);
      if (own == 3) llvm::append_range(gathered, modelReads[parameter]);
    }
    if (!dividesAny)
      return mlir::emitError(module.getLoc(), "sharding finds no dense parameter to divide");
    whole.warn("sharding");
    constexpr double kMostBytes = 0x1p60;
    // The micro-batches of a pipeline all use what was gathered before the first.
    gatherParameters(*main.getBody(), gathered,
                     static_cast<int64_t>(std::min(segmentMegabytes * 0x1p20, kMostBytes)),
                     /*twice=*/mesh.pipeline() == 1);
    eraseDeadOps(module);
    return success();
  }
};

}  // namespace
}  // namespace fleet::passes
