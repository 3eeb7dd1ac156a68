#include "passes/analysis/loss.h"
#include "passes/analysis/optimizers.h"
#include "passes/analysis/tables.h"
#include "passes/training/means.h"
#include "passes/training/moving_average.h"
#include "passes/training/parameter_marks.h"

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

/// An optimizer's settings for one parameter, after those of its groups.
struct Treatment {
  mlir::DictionaryAttr optimizer, regularizer, clip;
  double rate = 1;
};

/// The schedule and the value of each learning rate so far, by the schedule's number.
using Rates = DenseMap<Attribute, std::pair<mlir::DictionaryAttr, Value>>;

/// Builds the update of one optimizer.
class StepBuilder {
 public:
  StepBuilder(Builder &b, Settings &settings, llvm::MutableArrayRef<Gradient> gradients)
      : b_(b), loc_(b.loc), settings_(settings), gradients_(gradients) {
    for (const StringRef key : {kLossKey, kParametersKey, kStoppedKey}) settings.ignore(key);
    Treatment common{.optimizer = settings.dictionary("optimizer")};
    replaceRules(common, settings);
    for (Gradient &gradient : gradients) treatments_[gradient.parameter.getName()] = common;
    if (!settings.has(kGroupsKey)) return;
    for (const mlir::DictionaryAttr group : settings.dictionaries(kGroupsKey)) applyGroup(group);
  }

  void build(Rates &rates, bool localNorms) {
    if (localNorms) clip({"norm", "global_norm"}, OpRole::Rpc);
    const Expr rate = learningRate(rates);
    for (Gradient &gradient : gradients_) {
      gradient.select(b_);
      mergeRows(b_, gradient);
    }
    clip({"value"}, OpRole::Optimize);
    if (!localNorms) clip({"norm", "global_norm"}, OpRole::Optimize);
    for (Gradient &gradient : gradients_) {
      gradient.select(b_);
      VarOp parameter = gradient.parameter;
      const Treatment &treatment = treatments_[parameter.getName()];
      if (const mlir::DictionaryAttr own = parameter.getRegularizerAttr();
          own || treatment.regularizer) {
        Settings regularizer = settings_.other(own ? own : treatment.regularizer, "regularizer",
                                               own ? parameter.getLoc() : loc_);
        buildRegularizer(b_, regularizer, gradient);
      }
      const double multiplier = parameter.getRate().value_or(1) * treatment.rate;
      Settings optimizer = settings_.other(treatment.optimizer, "optimizer", loc_);
      buildUpdate(b_, optimizer, gradient, multiplier == 1 ? rate : rate * multiplier);
    }
  }

 private:
  static void replaceRules(Treatment &treatment, Settings &settings) {
    if (settings.has("regularizer")) treatment.regularizer = settings.dictionary("regularizer");
    if (settings.has("clip")) treatment.clip = settings.dictionary("clip");
  }

  void applyGroup(mlir::DictionaryAttr entries) {
    Settings group = settings_.other(entries, "group", loc_);
    const double rate = group.number("rate", kNonNegative, 1);
    const mlir::NamedAttrList changes =
        group.has("optimizer") ? group.dictionary("optimizer") : mlir::DictionaryAttr();
    for (const StringRef key : {"regularizer", "clip"}) group.ignore(key);
    for (const StringRef name : group.texts(kParametersKey)) {
      Treatment &treatment = treatments_[name];
      replaceRules(treatment, group);
      treatment.rate *= rate;
      mlir::NamedAttrList optimizer = treatment.optimizer;
      for (const mlir::NamedAttribute change : changes)
        optimizer.set(change.getName(), change.getValue());
      treatment.optimizer = optimizer.getDictionary(b_.getContext());
    }
  }

  Expr learningRate(Rates &rates) {
    b_.loc = loc_;
    const mlir::DictionaryAttr entries = settings_.dictionary("schedule");
    const Attribute number = entries ? entries.get("number") : Attribute();
    auto &[known, rate] = rates[number ? number : b_.getF64FloatAttr(0)];
    if (rate && known != entries) settings_.reject("needs another 'number' for each schedule");
    if (rate) return b_(rate);
    Settings schedule = settings_.other(entries, "schedule", loc_);
    known = entries;
    return b_(rate = buildLearningRate(b_, schedule));
  }

  /// Applies the clips of these kinds, each to all the gradients that have it.
  void clip(ArrayRef<StringRef> kinds, OpRole role) {
    llvm::MapVector<Attribute, SmallVector<Gradient *>> sharing;
    for (Gradient &gradient : gradients_) {
      mlir::DictionaryAttr own = treatments_[gradient.parameter.getName()].clip;
      if (!own) own = gradient.parameter->getAttrOfType<mlir::DictionaryAttr>(kClipAttr);
      if (own && !gradient.parameter->hasAttr(kUnclippedAttr)) sharing[own].push_back(&gradient);
    }
    for (const auto &[entries, members] : sharing) {
      Settings settings = settings_.other(cast<mlir::DictionaryAttr>(entries), "clip", loc_);
      const StringRef kind = settings.kind({"value", "norm", "global_norm"});
      if (!llvm::is_contained(kinds, kind)) {
        for (const StringRef key : {"min", "max", "clip_norm"}) settings.ignore(key);
        continue;
      }
      b_.loc = loc_;
      SmallVector<Gradient> clipped(llvm::make_pointee_range(members));
      if (kind == "value") {
        clipByValue(b_, settings, clipped);
      } else {
        clipByNorm(b_, settings, kind == "global_norm", clipped, role);
      }
      for (auto [member, result] : llvm::zip_equal(members, clipped)) *member = result;
    }
  }

  Builder &b_;
  Location loc_;
  Settings &settings_;
  llvm::MutableArrayRef<Gradient> gradients_;
  llvm::StringMap<Treatment> treatments_;
};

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
    const FailureOr<SmallVector<OptimizerEntry>> optimizers = optimizersOf(minimize);
    if (failed(optimizers)) return signalPassFailure();
    // Ops that follow `fleet.minimize` belong to the forward pass, and see the old parameters.
    const Location loc = minimize.getLoc();
    Builder b(minimize->getBlock(), loc);
    LogicalResult status = success();
    Rates rates;
    for (const OptimizerEntry &entry : *optimizers) {
      SmallVector<Gradient> own = llvm::filter_to_vector(gradients, [&](Gradient gradient) {
        return entry.parameters.contains(gradient.parameter.getName());
      });
      b.loc = loc;
      Settings settings(entry.settings, "'fleet.minimize' op", loc, status);
      StepBuilder(b, settings, own).build(rates, localNorms);
    }
    if (const Attribute entries = minimize.getSettings().get(kAverageKey)) {
      b.loc = loc;
      Settings average(dyn_cast<mlir::DictionaryAttr>(entries), "moving average", loc, status);
      buildMovingAverages(b, average, gradients);
    }
    minimize.erase();
    if (failed(status)) signalPassFailure();
  }
};

}  // namespace
}  // namespace fleet::passes
