#pragma once

// The stages of an update, in the order in which `fleet-apply-optimizer` builds them.

#include "passes/training/settings.h"

namespace fleet::passes {

/// The variables of a schedule: each name is followed by the schedule's number, except that the
/// counter of schedule 0 has none.
constexpr StringRef kRatePrefix = "learning_rate_";
constexpr StringRef kCounterVar = "@LR_DECAY_COUNTER@";

/// A parameter and its gradient so far. A sparse gradient lists each row once.
struct Gradient {
  VarOp parameter;
  Value value;
  bool isLookedUp = false;  ///< The model uses only the rows of the parameter that it looks up.

  /// Makes what `b` builds next part of this parameter's update.
  void select(Builder &b, OpRole role = OpRole::Optimize) {
    b.loc = parameter.getLoc();
    b.tags = {role, mlir::FlatSymbolRefAttr::get(parameter.getSymNameAttr())};
  }
};

/// Declares a variable of the training's state, which `@startup` fills with `initial`.
VarOp declareState(Builder &b, const llvm::Twine &name, Type type, double initial);

/// This step's learning rate, which is also kept in `@learning_rate_N`. N is the schedule's
/// `number`, by default 0.
Expr buildLearningRate(Builder &b, Settings &schedule);

/// Gives a sparse gradient one entry for each row.
void mergeRows(Builder &b, Gradient &gradient);

void clipByValue(Builder &b, Settings &clip, llvm::MutableArrayRef<Gradient> gradients);
/// Tags the ops that it builds with `role`. If that role is not the update's, a sparse gradient may
/// still list a row more than once.
void clipByNorm(Builder &b, Settings &clip, bool isGlobal,
                llvm::MutableArrayRef<Gradient> gradients, OpRole role);

void buildRegularizer(Builder &b, Settings &regularizer, Gradient &gradient);

/// Writes the new values of the parameter and of its state, as the definition of the optimizer
/// computes them.
void buildUpdate(Builder &b, Settings &optimizer, Gradient &gradient, Value rate);

}  // namespace fleet::passes
