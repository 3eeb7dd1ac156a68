#include "passes/analysis/optimizers.h"

#include "passes/analysis/gradients.h"

namespace fleet::passes {
namespace {

FailureOr<SmallVector<StringRef>> listedNames(MinimizeOp minimize, mlir::DictionaryAttr settings,
                                              StringRef key) {
  if (!settings.contains(key)) return SmallVector<StringRef>();
  const auto list = settings.getAs<mlir::ArrayAttr>(key);
  if (!list || !llvm::all_of(list, llvm::IsaPred<mlir::StringAttr>))
    return minimize.emitOpError("needs '") << key << "' to be a list of strings";
  return SmallVector<StringRef>(list.getAsValueRange<mlir::StringAttr>());
}

/// Adds the parameters that `settings` lists to `taken`.
FailureOr<OptimizerEntry> readEntry(MinimizeOp minimize, mlir::DictionaryAttr settings,
                                    llvm::StringSet<> &taken) {
  const auto parameters = listedNames(minimize, settings, kParametersKey);
  const auto stopped = listedNames(minimize, settings, kStoppedKey);
  if (failed(parameters) || failed(stopped)) return failure();
  OptimizerEntry entry{.settings = settings, .stopped = *stopped};
  if (const auto loss = settings.getAs<mlir::StringAttr>(kLossKey)) entry.loss = loss.getValue();
  VarIndex vars;
  for (const StringRef name : *parameters) {
    if (!vars.find(minimize, name))
      return minimize.emitOpError("lists '") << name << "', which is not a parameter";
    if (entry.parameters.insert(name).second && !taken.insert(name).second)
      return minimize.emitOpError("gives '") << name << "' to two optimizers";
  }
  return entry;
}

}  // namespace

FailureOr<SmallVector<OptimizerEntry>> optimizersOf(MinimizeOp minimize) {
  mlir::NamedAttrList first = minimize.getSettings();
  const Attribute others = first.erase(kOthersKey);
  first.erase(kAverageKey);
  SmallVector<mlir::DictionaryAttr> all = {first.getDictionary(minimize.getContext())};
  if (others) {
    const auto listsParameters = [](Attribute other) {
      const auto settings = dyn_cast<mlir::DictionaryAttr>(other);
      return settings && settings.contains(kParametersKey);
    };
    const auto list = dyn_cast<mlir::ArrayAttr>(others);
    if (!list || !llvm::all_of(list, listsParameters))
      return minimize.emitOpError("needs 'others' to be a list of dictionaries with 'parameters'");
    llvm::append_range(all, list.getAsRange<mlir::DictionaryAttr>());
  }
  SmallVector<OptimizerEntry> entries;
  llvm::StringSet<> taken;
  for (const mlir::DictionaryAttr settings : all) {
    FailureOr<OptimizerEntry> entry = readEntry(minimize, settings, taken);
    if (failed(entry)) return failure();
    entries.push_back(*std::move(entry));
  }
  if (all.front().contains(kParametersKey)) return entries;
  for (VarOp var : minimize->getParentOp()->getBlock()->getOps<VarOp>()) {
    if (!taken.contains(var.getName())) entries.front().parameters.insert(var.getName());
  }
  return entries;
}

FailureOr<Value> valueNamed(Block &main, StringRef name, Location loc) {
  if (NameOp found = findLabel(main, name)) return Value(found.getValue());
  return mlir::emitError(loc) << "the optimizer needs '" << name
                              << "', which the program does not compute as a whole";
}

FailureOr<Value> scalarNamed(Builder &b, StringRef name) {
  const FailureOr<Value> value = valueNamed(*b.getBlock(), name, b.loc);
  if (failed(value)) return failure();
  const auto type = dyn_cast<RankedTensorType>(value->getType());
  if (!type || !type.getElementType().isF32() || product(shapeOf(type)) != 1)
    return mlir::emitError(b.loc) << "the optimizer needs '" << name << "' to be one float32";
  return Value(b.reshape(*value, {}));
}

FailureOr<Value> lossOf(MinimizeOp minimize, const OptimizerEntry &optimizer) {
  if (optimizer.loss.empty()) return Value(minimize.getLoss());
  NameOp name = findLabel(*minimize->getBlock(), optimizer.loss);
  if (name && minimize->isBeforeInBlock(name))
    return minimize.emitOpError("comes before its loss '") << optimizer.loss << "'";
  Builder b(name ? name : minimize.getOperation());
  return scalarNamed(b, optimizer.loss);
}

bool isUsedByMinimize(NameOp name) {
  const auto stopAtName = [&](mlir::StringAttr text) {
    return mlir::WalkResult(failure(text == name.getLabelAttr()));
  };
  return llvm::any_of(name->getBlock()->getOps<MinimizeOp>(), [&](MinimizeOp minimize) {
    return minimize.getSettings().walk(stopAtName).wasInterrupted();
  });
}

}  // namespace fleet::passes
