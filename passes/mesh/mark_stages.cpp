#include <numeric>

#include "ir/op_properties.h"
#include "passes/analysis/gradients.h"
#include "passes/analysis/optimizers.h"
#include "passes/mesh/cuts.h"

namespace fleet::passes {

#define GEN_PASS_DEF_MARKSTAGES
#include "passes/passes.h.inc"

namespace {

/// Balancing takes sequences to be this long.
constexpr double kUsualLength = 128;
/// Handing an element over takes about as long as this many multiplications.
constexpr double kCostOfHandOver = 100;

double forOneSample(const Extent &extent) {
  const auto usual = [](Dim dim) {
    return Extent(Extent(dim).isOpen() ? static_cast<int64_t>(kUsualLength) : 1);
  };
  return static_cast<double>(extent.substitute(usual).constant());
}

double elementsPerSample(Value value) { return forOneSample(product(shapeOf(value))); }

double multiplicationsOf(Operation *op) {
  double cost = 0;
  for (mlir::Region &region : op->getRegions()) {
    for (Operation &inner : region.front()) cost += multiplicationsOf(&inner);
  }
  if (auto scan = dyn_cast<ScanOp>(op)) return cost * forOneSample(Extent::of(scan.getSteps()));
  if (op->getNumResults() == 0) return cost;
  return cost + elementsPerSample(op->getResult(0)) * forOneSample(costPerElementOf(op));
}

/// Gives each op of the forward pass that depends on the model a stage. The others are computed by
/// every stage that needs them.
class Stages {
 public:
  explicit Stages(Block &main) : main_(main) {
    const DenseSet<Operation *> needed = findNeeded(main);
    for (Operation &op : main) {
      auto read = dyn_cast<ReadOp>(op);
      const auto isOfModel = [&](Value value) { return ofModel_.contains(value.getDefiningOp()); };
      if (read ? vars_.find(&op, read.getVar()).getKind() == VarKind::State
               : isa<NameOp, MinimizeOp>(op) || llvm::none_of(valuesUsedBy(&op), isOfModel))
        continue;
      ofModel_.insert(&op);
      if (!touchesSamples(&op)) continue;
      positions_[&op] = work_.size();
      work_.push_back(&op);
      costs_.push_back(needed.contains(&op) ? multiplicationsOf(&op) : 0);
    }
  }

  /// The position in the work at which each stage but the first begins.
  FailureOr<SmallVector<size_t>> balance(int64_t stages) const {
    // By position: the elements that a stage which began there would be handed.
    std::vector<double> crossing(work_.size() + 1);
    for (const auto [position, op] : llvm::enumerate(work_)) {
      for (const Value result : op->getResults()) {
        size_t last = position;
        for (Operation *user : result.getUsers())
          last = std::max(last, positions_.lookup(main_.findAncestorOpInBlock(*user)));
        crossing[position + 1] += elementsPerSample(result);
        crossing[last + 1] -= elementsPerSample(result);
      }
    }
    std::partial_sum(crossing.begin(), crossing.end(), crossing.begin());
    std::vector<double> before(work_.size() + 1);
    std::partial_sum(costs_.begin(), costs_.end(), before.begin() + 1);
    SmallVector<size_t> choices;
    for (size_t position = 1; position < work_.size(); ++position) {
      if (costs_[position - 1] > 0 && before[position] < before.back()) choices.push_back(position);
    }
    if (std::ssize(choices) + 1 < stages) {
      return mlir::emitError(main_.getParentOp()->getLoc())
             << "pipeline cannot cut this model into " << stages << " stages, but into "
             << choices.size() + 1 << " at most";
    }
    SmallVector<size_t> begins;
    ArrayRef<size_t> rest = choices;
    for (int64_t left = stages; left > 1; --left) {
      const double start = begins.empty() ? 0 : before[begins.back()];
      const double target = start + (before.back() - start) / static_cast<double>(left);
      const auto lossAt = [&](size_t position) {
        return std::abs(before[position] - target) + kCostOfHandOver * crossing[position];
      };
      const size_t *best =
          std::ranges::min_element(rest.begin(), rest.end() - (left - 2), {}, lossAt);
      begins.push_back(*best);
      rest = {best + 1, rest.end()};
    }
    return begins;
  }

  FailureOr<SmallVector<size_t>> follow(ArrayRef<std::string> ends, int64_t stages) const {
    const Location loc = main_.getParentOp()->getLoc();
    if (std::ssize(ends) != stages - 1) {
      return mlir::emitError(loc) << "a pipeline of " << stages << " stages needs " << stages - 1
                                  << " stage_ends, not " << ends.size();
    }
    SmallVector<size_t> begins;
    for (const std::string &label : ends) {
      NameOp name = findLayerResult(label);
      const auto found = positions_.find(name ? name.getValue().getDefiningOp() : nullptr);
      if (found == positions_.end() || (!begins.empty() && found->second < begins.back())) {
        return mlir::emitError(loc) << "stage_ends has '" << label
                                    << "', which is not a layer's result after those before it";
      }
      begins.push_back(found->second + 1);
    }
    return begins;
  }

  void mark(ArrayRef<size_t> begins) {
    for (const auto [position, op] : llvm::enumerate(work_))
      stages_[op] = llvm::upper_bound(begins, position) - begins.begin();
    // What is computed from variables alone goes to the first stage that needs it.
    for (Operation *op : llvm::reverse(ofModel_)) {
      if (positions_.contains(op) || followsWork(op)) continue;
      for (Operation *user : op->getUsers()) {
        const auto found = stages_.find(main_.findAncestorOpInBlock(*user));
        if (found != stages_.end())
          stages_[op] = std::min(found->second, stages_.lookup_or(op, found->second));
      }
    }
    llvm::MapVector<VarOp, int64_t> holders;
    for (VarOp var : main_.getParentOp()->getParentOfType<ModuleOp>().getOps<VarOp>()) {
      if (var.getKind() != VarKind::State) holders[var] = std::ssize(begins);
    }
    for (Operation *op : llvm::make_filter_range(ofModel_, llvm::IsaPred<ReadOp>)) {
      int64_t &holder = holders[vars_.find(op, accessedVar(op))];
      holder = std::min(holder, stages_.lookup_or(op, holder));
    }
    for (auto [var, stage] : holders)
      var->setAttr(kStageAttr, Builder(var).getI64IntegerAttr(stage));
    for (Operation *op : ofModel_) {
      VarOp var = isa<ReadOp, WriteOp>(op) ? vars_.find(op, accessedVar(op)) : nullptr;
      if (holders.contains(var)) stages_[op] = holders[var];
      handOverTo(op);
    }
  }

 private:
  /// The name with this label, or that of its part if tensor parallelism has divided the value.
  NameOp findLayerResult(StringRef label) const {
    for (NameOp name : main_.getOps<NameOp>()) {
      if (name.getLabel() == label || name.getPartOf() == label) return name;
    }
    return {};
  }

  bool followsWork(Operation *op) const {
    return llvm::any_of(valuesUsedBy(op),
                        [&](Value value) { return positions_.contains(value.getDefiningOp()); });
  }

  void handOverTo(Operation *op) {
    const auto inputs = llvm::filter_to_vector(
        valuesUsedBy(op), [&](Value value) { return ofModel_.contains(value.getDefiningOp()); });
    int64_t latest = 0;
    for (const Value value : inputs) latest = std::max(latest, stages_.at(value.getDefiningOp()));
    const int64_t stage = stages_.try_emplace(op, latest).first->second;
    for (Value value : inputs) {
      const int64_t source = stages_.at(value.getDefiningOp());
      if (source == stage) continue;
      Value &copy = copies_[{value, stage}];
      if (!copy) copy = Builder(op).apply<HandOverOp>(value, source, stage);
      value.replaceUsesWithIf(copy,
                              [&](mlir::OpOperand &use) { return op->isAncestor(use.getOwner()); });
    }
  }

  Block &main_;
  VarIndex vars_;
  llvm::SetVector<Operation *> ofModel_;
  SmallVector<Operation *> work_;  ///< The model's ops that touch samples.
  SmallVector<double> costs_;
  DenseMap<Operation *, size_t> positions_;
  DenseMap<Operation *, int64_t> stages_;
  DenseMap<std::pair<Value, int64_t>, Value> copies_;
};

LogicalResult requireOneLoss(MinimizeOp minimize) {
  const FailureOr<SmallVector<OptimizerEntry>> optimizers = optimizersOf(minimize);
  if (failed(optimizers)) return failure();
  const auto hasOwnLoss = [](const OptimizerEntry &entry) { return !entry.loss.empty(); };
  if (llvm::none_of(*optimizers, hasOwnLoss)) return success();
  return mlir::emitError(minimize.getLoc(),
                         "a pipeline needs all optimizers to minimize the same loss");
}

struct MarkStages : impl::MarkStagesBase<MarkStages> {
  using MarkStagesBase::MarkStagesBase;

  void runOnOperation() override {
    const auto found = meshAndMainAt(getOperation(), Stage::Forward, getArgument());
    if (failed(found)) return signalPassFailure();
    auto [mesh, main] = *found;
    const auto refuse = [](BatchNormOp norm) -> mlir::WalkResult {
      if (norm.getIsTest()) return success();
      return mlir::emitError(norm.getLoc(),
                             "a pipeline cannot synchronise batch norm: micro-batches do not meet; "
                             "set sync_batch_norm: false to give each its own statistics");
    };
    if (!localBatchNorm && main.walk(refuse).wasInterrupted()) return signalPassFailure();
    for (const MinimizeOp minimize : main.getOps<MinimizeOp>()) {
      if (failed(requireOneLoss(minimize))) return signalPassFailure();
    }
    hoistReads(*main.getBody());
    Stages stages(*main.getBody());
    const auto begins =
        ends.empty() ? stages.balance(mesh.pipeline()) : stages.follow(ends, mesh.pipeline());
    if (failed(begins)) return signalPassFailure();
    stages.mark(*begins);
  }
};

}  // namespace
}  // namespace fleet::passes
