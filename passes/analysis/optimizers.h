#pragma once

// The optimizers of a `fleet.minimize`, each with its loss and its parameters.

#include "llvm/ADT/StringSet.h"
#include "passes/passes.h"

namespace fleet::passes {

// The keys of the settings that say what is trained. `fleet-apply-optimizer` describes them.
constexpr llvm::StringLiteral kOthersKey = "others";
constexpr llvm::StringLiteral kLossKey = "loss";
constexpr llvm::StringLiteral kParametersKey = "parameters";
constexpr llvm::StringLiteral kStoppedKey = "no_grad_set";
constexpr llvm::StringLiteral kGroupsKey = "groups";
constexpr llvm::StringLiteral kAverageKey = "average";

struct OptimizerEntry {
  mlir::DictionaryAttr settings;  ///< Without the other optimizers and the moving average.
  StringRef loss;                 ///< The name of its loss. Empty for the op's operand.
  llvm::StringSet<> parameters;
  SmallVector<StringRef> stopped;  ///< The names of the values that pass no gradient on.
};

/// No parameter is in two of the entries. Reports settings that are malformed.
FailureOr<SmallVector<OptimizerEntry>> optimizersOf(MinimizeOp minimize);

/// The value that has this name in `main`. Reports at `loc` that there is none.
FailureOr<Value> valueNamed(mlir::Block &main, StringRef name, Location loc);
/// The same for a value that is one float, as a scalar that `b` builds.
FailureOr<Value> scalarNamed(Builder &b, StringRef name);
/// The loss of an optimizer, which is built before `minimize` if it needs a reshape.
FailureOr<Value> lossOf(MinimizeOp minimize, const OptimizerEntry &optimizer);

/// Whether a `fleet.minimize` in the block of `name` refers to it.
bool isUsedByMinimize(NameOp name);

}  // namespace fleet::passes
