#include "passes/analysis/gradients.h"

namespace fleet::passes {

#define GEN_PASS_DEF_RECOMPUTE
#include "passes/passes.h.inc"

namespace {

using Ops = SmallVector<Operation *>;

bool isActivation(Value value) {
  return isa<RankedTensorType>(value.getType()) && isPerSample(value.getType());
}

bool canRepeat(Value value) {
  Operation *op = value.getDefiningOp();
  return isActivation(value) && Tags::of(op).role == OpRole::Forward && mlir::isPure(op) &&
         op->getNumRegions() == 0 && !isa<CheckIndicesOp, HandOverOp>(op);
}

int64_t bytesPerSample(Value value) {
  const Extent elements = product(shapeOf(value));
  int64_t count = 0;
  for (const auto &[dims, factor] : elements.terms()) count += std::abs(factor);
  return count * typeOf(value).getElementTypeBitWidth() / 8;
}

bool isBackward(Operation *op) { return Tags::of(op).role == OpRole::Backward; }

/// A place in the forward pass that only one computed activation passes through.
struct Cut {
  Value value;
  int64_t bytesBefore;  ///< Of the activations up to here that the backward pass uses.
};

SmallVector<Cut> findCuts(const Ops &forward) {
  const DenseSet<Operation *> needed(forward.begin(), forward.end());
  const auto computes = [&](Operation *user) { return needed.contains(user); };
  SmallVector<Cut> cuts;
  llvm::MapVector<Value, int64_t> waiting;  // With the uses that are still to come.
  int64_t bytes = 0;
  for (Operation *op : forward) {
    for (const Value operand : op->getOperands()) {
      if (waiting.contains(operand)) --waiting[operand];
    }
    bool givesActivation = false;
    for (const Value result : llvm::make_filter_range(op->getResults(), canRepeat)) {
      givesActivation = true;
      waiting[result] = llvm::count_if(result.getUsers(), computes);
      if (llvm::any_of(result.getUsers(), isBackward)) bytes += bytesPerSample(result);
    }
    waiting.remove_if([](const auto &entry) { return entry.second == 0; });
    // A cut at a value that the backward pass keeps anyway costs no memory.
    if (givesActivation && waiting.size() == 1 &&
        llvm::any_of(waiting.front().first.getUsers(), isBackward)) {
      cuts.push_back({waiting.front().first, bytes});
    }
  }
  return cuts;
}

/// Tries each bound on a segment's size (Chen et al., 2016), and keeps the one with the lowest
/// peak.
SmallVector<Value> chooseCheckpoints(const Ops &forward) {
  const SmallVector<Cut> cuts = findCuts(forward);
  if (cuts.empty()) return {};
  constexpr int64_t kMostSegments = 64;
  const int64_t total = cuts.back().bytesBefore;
  SmallVector<Value> best;
  int64_t lowest = total;
  for (int64_t segments = 2; segments <= kMostSegments; ++segments) {
    SmallVector<Value> chosen;
    int64_t kept = 0;
    int64_t start = 0;
    int64_t peak = 0;
    for (const auto [cut, next] : llvm::zip(cuts, llvm::drop_begin(cuts))) {
      if (kept + next.bytesBefore - start <= total / segments * 2 || cut.bytesBefore == start)
        continue;
      peak = std::max(peak, kept + cut.bytesBefore - start);
      chosen.push_back(cut.value);
      kept += bytesPerSample(cut.value);
      start = cut.bytesBefore;
    }
    peak = std::max(peak, kept + total - start);
    // Fewer segments recompute less, so more of them must save something worth having.
    if (peak < lowest - lowest / 10) std::tie(lowest, best) = std::pair(peak, chosen);
  }
  return best;
}

/// Gives the backward pass copies of the activations, each computed where it is first needed.
class Repeater {
 public:
  Repeater(Block &main, ArrayRef<Value> checkpoints)
      : main_(main), checkpoints_(checkpoints.begin(), checkpoints.end()) {
    for (const Value checkpoint : checkpoints) {
      Operation *op = checkpoint.getDefiningOp();
      if (last_ == nullptr || last_->isBeforeInBlock(op)) last_ = op;
    }
  }

  void run() {
    for (Operation &op :
         llvm::make_filter_range(main_, [](Operation &op) { return isBackward(&op); })) {
      Builder b(&op);
      b.tags = {.role = OpRole::Backward};
      op.walk([&](Operation *user) {
        for (mlir::OpOperand &operand : user->getOpOperands()) {
          if (isDropped(operand.get())) operand.set(repeat(b, operand.get()));
        }
      });
    }
  }

 private:
  /// What follows the last checkpoint is needed at once, so dropping it would save nothing.
  bool isDropped(Value value) const {
    return last_ != nullptr && value.getParentBlock() == &main_ && canRepeat(value) &&
           !checkpoints_.contains(value) && !last_->isBeforeInBlock(value.getDefiningOp());
  }

  Value repeat(Builder &b, Value value) {
    if (!isActivation(value)) return value;
    if (!copies_.contains(value) && !isDropped(value)) {
      copies_.map(value, b.apply<RecallOp>(value));
    } else if (!copies_.contains(value)) {
      Operation *op = value.getDefiningOp();
      mlir::IRMapping local;
      for (const Value operand : op->getOperands()) local.map(operand, repeat(b, operand));
      Operation *copy = b.clone(*op, local);
      b.tags.applyTo(copy);
      for (auto [old, again] : llvm::zip_equal(op->getResults(), copy->getResults())) {
        if (isDropped(old)) copies_.map(old, again);
      }
    }
    return copies_.lookup(value);
  }

  Block &main_;
  DenseSet<Value> checkpoints_;
  Operation *last_ = nullptr;
  mlir::IRMapping copies_;
};

struct Recompute : impl::RecomputeBase<Recompute> {
  using RecomputeBase::RecomputeBase;

  void runOnOperation() override {
    FuncOp function =
        mainAt(getOperation(), Stage::Differentiated, getArgument()).value_or(nullptr);
    if (!function) return signalPassFailure();
    Block &main = *function.getBody();
    SmallVector<Value> kept;
    for (const std::string &label : checkpoints) {
      NameOp name = findLabel(main, label);
      if (!name || Tags::of(name).role != OpRole::Forward) {
        mlir::emitError(function.getLoc())
            << "recompute's checkpoint '" << label << "' is not a variable of the forward pass";
        return signalPassFailure();
      }
      kept.push_back(name.getValue());
    }
    if (kept.empty()) kept = chooseCheckpoints(neededForward(main));
    Repeater(main, kept).run();
  }

  /// The forward ops that the backward pass depends on. Others stay only for their names.
  static Ops neededForward(Block &main) {
    DenseSet<Operation *> needed;
    Ops forward;
    for (Operation &op : llvm::reverse(main)) {
      if (isa<NameOp>(op) || (!isBackward(&op) && !needed.contains(&op))) continue;
      for (const Value value : valuesUsedBy(&op)) needed.insert(value.getDefiningOp());
      if (!isBackward(&op)) forward.push_back(&op);
    }
    std::ranges::reverse(forward);
    return forward;
  }
};

}  // namespace
}  // namespace fleet::passes
