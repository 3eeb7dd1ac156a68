#include "ir/optimizers/definition.h"

#include <algorithm>

#include "llvm/ADT/Twine.h"
#include "llvm/Support/ErrorHandling.h"

namespace fleet::ir {
namespace {

auto &registeredOptimizers() {
  static std::map<std::string, OptimizerDefinition, std::less<>> byKind;
  return byKind;
}

}  // namespace

const OptimizerSetting *OptimizerDefinition::findSetting(std::string_view name) const {
  const auto found = std::ranges::find(settings, name, &OptimizerSetting::name);
  return found == settings.end() ? nullptr : &*found;
}

OptimizerRegistration::OptimizerRegistration(OptimizerDefinition definition) {
  const std::string kind = definition.kind;
  if (!registeredOptimizers().emplace(kind, std::move(definition)).second)
    llvm::reportFatalUsageError(llvm::Twine("two optimizers have the kind ") + kind);
}

const std::map<std::string, OptimizerDefinition, std::less<>> &optimizers() {
  return registeredOptimizers();
}

const OptimizerDefinition *findOptimizer(std::string_view kind) {
  const auto found = optimizers().find(kind);
  return found == optimizers().end() ? nullptr : &found->second;
}

}  // namespace fleet::ir
