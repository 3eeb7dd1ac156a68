// LARS and LAMB, which each replace an optimizer with its layer-wise form.

#include "ir/optimizers/definition.h"
#include "passes/analysis/loss.h"
#include "passes/analysis/optimizers.h"

namespace fleet::passes {

#define GEN_PASS_DEF_LARS
#define GEN_PASS_DEF_LAMB
#include "passes/passes.h.inc"

namespace {

/// Fails if an entry of the list that exempts parameters from weight decay selects none.
LogicalResult checkExcluded(MinimizeOp minimize, const OptimizerDefinition &optimizer,
                            ArrayRef<std::string> entries) {
  const OptimizerSetting &list = *optimizer.findSetting(kExcludeFromDecay);
  const bool mustEnd = list.type == OptimizerSetting::Type::NameEnds;
  for (const StringRef entry : entries) {
    const auto matches = [&](VarOp var) {
      return var.getKind() != VarKind::State && list.selects(entry, var.getName());
    };
    if (llvm::any_of(minimize->getParentOfType<ModuleOp>().getOps<VarOp>(), matches)) continue;
    return mlir::emitError(minimize.getLoc())
           << optimizer.kind << "'s " << list.name << " has '" << entry
           << "', but no parameter's name " << (mustEnd ? "ends in" : "contains")
           << " that; correct or remove the entry";
  }
  return success();
}

/// Changes the optimizer of `fleet.minimize` from the kind `from` to the kind `to`, which inherits
/// the settings that both have.
LogicalResult replaceOptimizer(ModuleOp module, StringRef from, StringRef to,
                               ArrayRef<std::pair<StringRef, double>> numbers,
                               ArrayRef<std::string> excluded) {
  MinimizeOp minimize = findMinimize(module).value_or(nullptr);
  if (!minimize) return failure();
  mlir::NamedAttrList settings = minimize.getSettings();
  mlir::NamedAttrList optimizer = minimize.getSettings().getAs<mlir::DictionaryAttr>("optimizer");
  Builder b(minimize);
  if (settings.get(kOthersKey)) {
    return mlir::emitError(b.loc) << to
                                  << " cannot be combined with several optimizers: it replaces "
                                  << from;
  }
  if (!optimizer.get("kind")) {
    return mlir::emitError(b.loc)
           << to << " cannot be combined with a program that names no optimizer: it replaces "
           << from;
  }
  if (optimizer.get("kind") != b.getStringAttr(from)) {
    return mlir::emitError(b.loc) << to << " cannot be combined with optimizer "
                                  << optimizer.get("kind") << ": it replaces " << from;
  }
  const OptimizerDefinition &replacement = *findOptimizer(to);
  for (const OptimizerSetting &setting : findOptimizer(from)->settings) {
    if (!replacement.findSetting(setting.name)) {
      if (optimizer.erase(setting.name) == b.getBoolAttr(true))
        return mlir::emitError(b.loc) << to << " cannot be combined with " << setting.name;
    } else if (!optimizer.get(setting.name) && setting.byDefault) {
      optimizer.set(setting.name, b.getF64FloatAttr(*setting.byDefault));
    }
  }
  if (failed(checkExcluded(minimize, replacement, excluded))) return failure();
  optimizer.set("kind", b.getStringAttr(to));
  for (const auto &[key, number] : numbers) optimizer.set(key, b.getF64FloatAttr(number));
  optimizer.set(kExcludeFromDecay, b.getStrArrayAttr(SmallVector<StringRef>(excluded)));
  settings.set("optimizer", optimizer.getDictionary(b.getContext()));
  minimize.setSettingsAttr(settings.getDictionary(b.getContext()));
  return success();
}

struct Lars : impl::LarsBase<Lars> {
  using LarsBase::LarsBase;

  void runOnOperation() override {
    if (failed(replaceOptimizer(
            getOperation(), "momentum", "lars",
            {{"lars_coeff", coefficient}, {"weight_decay", weightDecay}, {"epsilon", epsilon}},
            exclude))) {
      signalPassFailure();
    }
  }
};

struct Lamb : impl::LambBase<Lamb> {
  using LambBase::LambBase;

  void runOnOperation() override {
    if (failed(replaceOptimizer(getOperation(), "adam", "lamb", {{"weight_decay", weightDecay}},
                                exclude))) {
      signalPassFailure();
    }
  }
};

}  // namespace
}  // namespace fleet::passes
