#pragma once

// What the meta-optimizers share: finding the gradients and the update, and changing them.

#include "passes/analysis/loss.h"

namespace fleet::passes {

/// The name of a number that is 0, or NaN if some gradient is not finite.
constexpr llvm::StringLiteral kOverflow = "@OVERFLOW@";

/// Null if `block` has no `fleet.name` with this label.
NameOp findLabel(Block &block, StringRef label);
/// The value of such a name, which this erases. Null if there is none.
Value takeLabel(Block &block, StringRef label);

/// Replaces the seed of the backward pass with `change` of it, which scales every gradient.
void changeSeed(NameOp seed, llvm::function_ref<Value(Builder &, Value)> change);

/// Applies `change` to the elements that a dense or sparse gradient stores.
Value changeElements(Builder &b, Value gradient, llvm::function_ref<Value(const Expr &)> change);

/// The `@main` of a program at `stage`. Otherwise reports that `pass` must run at another place.
FailureOr<FuncOp> mainAt(ModuleOp module, Stage stage, StringRef pass);

/// The values that the update of `parameter` takes from the backward pass.
llvm::SetVector<Value> gradientsOf(Block &main, StringRef parameter);

/// Makes the update of `parameter` take `local` of this trainer's term of each gradient, and drops
/// the sums and names that then serve nothing.
void useLocalGradients(Block &main, StringRef parameter,
                       llvm::function_ref<Value(const Expr &term)> local);

/// Makes `write` keep the variable's value unless `condition` holds.
void guardWrite(WriteOp write, Value condition);

/// Erases `op` and every op that depends on its results.
void eraseWithUsers(Operation *op);

}  // namespace fleet::passes
