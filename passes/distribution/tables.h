#pragma once

// The parameters whose rows trainers fetch as they need them.

#include "passes/passes.h"

namespace fleet::passes {

/// Whether the model uses `parameter` only through sparse gathers.
bool isLookedUp(VarOp parameter);

/// The variables of `parameter`'s shape that its update writes, itself included. Empty unless the
/// update touches only the rows of the gradient.
SmallVector<VarOp> columnsOf(VarOp parameter);

/// Makes `var` a column of the trainers' handle on `parameter`, which is on the servers.
void makeRemote(VarOp var, VarOp parameter);

}  // namespace fleet::passes
