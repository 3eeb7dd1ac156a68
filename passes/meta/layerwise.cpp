// LARS and LAMB, which each replace an optimizer with its layer-wise form.

#include "passes/analysis/loss.h"

namespace fleet::passes {

#define GEN_PASS_DEF_LARS
#define GEN_PASS_DEF_LAMB
#include "passes/passes.h.inc"

namespace {

/// Fails if an entry exempts no parameter: LAMB's must end a name, and LARS's be a part of one.
LogicalResult checkExcluded(MinimizeOp minimize, StringRef optimizer,
                            ArrayRef<std::string> entries) {
  const bool mustEnd = optimizer == "lamb";
  for (const StringRef entry : entries) {
    const auto matches = [&](VarOp var) {
      return var.getKind() != VarKind::State &&
             (mustEnd ? var.getName().ends_with(entry) : var.getName().contains(entry));
    };
    if (llvm::any_of(minimize->getParentOfType<ModuleOp>().getOps<VarOp>(), matches)) continue;
    return mlir::emitError(minimize.getLoc())
           << optimizer << "'s exclude_from_weight_decay has '" << entry
           << "', but no parameter's name " << (mustEnd ? "ends in" : "contains")
           << " that; correct or remove the entry";
  }
  return success();
}

LogicalResult replaceOptimizer(ModuleOp module, StringRef from, StringRef to,
                               ArrayRef<std::pair<StringRef, double>> numbers,
                               ArrayRef<std::string> excluded) {
  MinimizeOp minimize = findMinimize(module).value_or(nullptr);
  if (!minimize) return failure();
  mlir::NamedAttrList settings = minimize.getSettings();
  mlir::NamedAttrList optimizer = minimize.getSettings().getAs<mlir::DictionaryAttr>("optimizer");
  Builder b(minimize);
  if (!optimizer.get("kind")) {
    return mlir::emitError(b.loc)
           << to << " cannot be combined with a program that names no optimizer: it replaces "
           << from;
  }
  if (optimizer.get("kind") != b.getStringAttr(from)) {
    return mlir::emitError(b.loc) << to << " cannot be combined with optimizer "
                                  << optimizer.get("kind") << ": it replaces " << from;
  }
  for (const StringRef flag : {"use_nesterov", "lazy_mode"}) {
    if (optimizer.erase(flag) == b.getBoolAttr(true)) {
      return mlir::emitError(b.loc) << to << " cannot be combined with " << flag;
    }
  }
  if (failed(checkExcluded(minimize, to, excluded))) return failure();
  optimizer.set("kind", b.getStringAttr(to));
  for (const auto &[key, number] : numbers) optimizer.set(key, b.getF64FloatAttr(number));
  optimizer.set("exclude_from_weight_decay", b.getStrArrayAttr(SmallVector<StringRef>(excluded)));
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
