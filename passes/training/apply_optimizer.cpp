#include "passes/analysis/loss.h"
#include "passes/analysis/tables.h"
#include "passes/training/means.h"
#include "passes/training/unclipped.h"
#include "passes/training/update.h"

namespace fleet::passes {

#define GEN_PASS_DEF_APPLYOPTIMIZER
#include "passes/passes.h.inc"

namespace {

/// Makes one gradient of those that a parameter has for each mean of the loss.
LogicalResult joinMeans(Block &main) {
  std::map<int64_t, Weighing> weighings;
  DenseMap<StringRef, GradOp> joined;
  for (GradOp op : llvm::to_vector(main.getOps<GradOp>())) {
    if (!op.getMean()) continue;
    const int64_t mean = op.getMeanAttr().getInt();
    if (!weighings.contains(mean)) weighings[mean] = Weighing::take(main, mean);
    const Weighing &weighing = weighings[mean];
    if (!weighing.weight || !weighing.divisor)
      return op.emitOpError("is of a mean that fleet-find-means has not named");
    Builder b(op);
    const std::string accumulator = gradientName(op.getVar()) + "@MERGED_" + std::to_string(mean);
    Expr gradient = weighing.divide(
        b.apply<WindowSumOp>(weighing.weigh(b, b.dense(op.getValue())), accumulator));
    if (GradOp earlier = std::exchange(joined[op.getVar()], op)) {
      gradient = b(earlier.getValue()) + gradient;
      earlier.erase();
    }
    op.getValueMutable().set(gradient);
    op.removeMeanAttr();
  }
  return success();
}

LogicalResult verifyOneGradientEach(Block &main) {
  DenseMap<StringRef, GradOp> first;
  for (GradOp op : main.getOps<GradOp>()) {
    const auto [entry, isNew] = first.try_emplace(op.getVar(), op);
    if (isNew) continue;
    auto error = op.emitOpError("gives ") << op.getVarAttr() << " a second gradient";
    error.attachNote(entry->second.getLoc()) << "the first is here; add the two";
    return error;
  }
  return success();
}

/// Replaces each `fleet.grad` with a name, and returns the gradients by their parameters' names.
SmallVector<Gradient> takeGradients(Block &main) {
  SmallVector<Gradient> gradients;
  const llvm::StringSet<> lookedUp = lookedUpIn(main.getParentOp()->getParentOp());
  llvm::StringSet<> taken;
  for (NameOp name : main.getOps<NameOp>()) taken.insert(name.getLabel());
  VarIndex vars;
  for (GradOp op : llvm::make_early_inc_range(main.getOps<GradOp>())) {
    gradients.push_back(
        {vars.find(op, op.getVar()), op.getValue(), lookedUp.contains(op.getVar())});
    if (!isa<SparseType>(op.getValue().getType())) {
      std::string label = gradientName(op.getVar());
      // The program may have computed a gradient for itself.
      if (taken.contains(label)) label += "@UPDATE";
      Builder(op).make<NameOp>(label, op.getValue()).setGradientOfAttr(op.getVarAttr());
    }
    op.erase();
  }
  llvm::sort(gradients, [](Gradient lhs, Gradient rhs) {
    return lhs.parameter.getName() < rhs.parameter.getName();
  });
  return gradients;
}

bool clipsByNorm(MinimizeOp minimize) {
  const auto clip = minimize.getSettings().getAs<mlir::DictionaryAttr>("clip");
  const auto kind = clip ? clip.getAs<mlir::StringAttr>("kind") : nullptr;
  return kind && (kind.getValue() == "norm" || kind.getValue() == "global_norm");
}

void buildStep(Builder &b, Settings &settings, llvm::MutableArrayRef<Gradient> gradients,
               bool localNorms) {
  const Location loc = b.loc;
  const auto clipAs = [&](OpRole role) {
    b.loc = loc;
    Settings clip = settings.child("clip");
    const StringRef kind = clip.kind({"value", "norm", "global_norm"});
    auto clipped = llvm::make_filter_range(
        gradients, [](const Gradient &each) { return !each.parameter->hasAttr(kUnclippedAttr); });
    SmallVector<Gradient> copies(clipped);
    if (kind == "value") {
      clipByValue(b, clip, copies);
    } else {
      clipByNorm(b, clip, kind == "global_norm", copies, role);
    }
    llvm::copy(copies, clipped.begin());
  };
  if (localNorms) clipAs(OpRole::Rpc);
  b.loc = loc;
  Settings schedule = settings.child("schedule");
  const Expr rate = buildLearningRate(b, schedule);
  for (Gradient &gradient : gradients) {
    gradient.select(b);
    mergeRows(b, gradient);
  }
  if (settings.has("clip") && !localNorms) clipAs(OpRole::Optimize);
  for (Gradient &gradient : gradients) {
    gradient.select(b);
    VarOp parameter = gradient.parameter;
    if (const mlir::DictionaryAttr own = parameter.getRegularizerAttr()) {
      Settings regularizer = settings.other(own, "regularizer", parameter.getLoc());
      buildRegularizer(b, regularizer, gradient);
      settings.ignore("regularizer");
    } else if (settings.has("regularizer")) {
      Settings regularizer = settings.child("regularizer");
      buildRegularizer(b, regularizer, gradient);
    }
    const std::optional<double> multiplier = parameter.getRate();
    Settings optimizer = settings.child("optimizer");
    buildUpdate(b, optimizer, gradient, multiplier ? rate * *multiplier : rate);
  }
}

struct ApplyOptimizer : impl::ApplyOptimizerBase<ApplyOptimizer> {
  using ApplyOptimizerBase::ApplyOptimizerBase;

  void runOnOperation() override {
    MinimizeOp minimize = findMinimize(getOperation()).value_or(nullptr);
    if (!minimize || failed(joinMeans(*minimize->getBlock())) ||
        failed(verifyOneGradientEach(*minimize->getBlock()))) {
      return signalPassFailure();
    }
    SmallVector<Gradient> gradients = takeGradients(*minimize->getBlock());
    if (gradients.empty()) {
      minimize.emitOpError("has no gradients to apply; run fleet-autodiff first");
      return signalPassFailure();
    }
    // Ops that follow `fleet.minimize` belong to the forward pass, and see the old parameters.
    Builder b(minimize->getBlock(), minimize.getLoc());
    LogicalResult status = success();
    {
      Settings settings(minimize.getSettings(), "'fleet.minimize' op", minimize.getLoc(), status);
      buildStep(b, settings, gradients, localNorms && clipsByNorm(minimize));
    }
    minimize.erase();
    if (failed(status)) signalPassFailure();
  }
};

}  // namespace
}  // namespace fleet::passes
