#pragma once

// The parameters whose rows trainers fetch as they need them.

#include "llvm/ADT/StringSet.h"
#include "passes/passes.h"

namespace fleet::passes {

/// The parameters that the model uses only through sparse gathers. `program` is a module that has
/// not been split into roles, or a role.
llvm::StringSet<> lookedUpIn(Operation *program);

/// The variables of `parameter`'s shape that its update writes, itself included. Empty unless the
/// update touches only the rows of the gradient.
SmallVector<VarOp> columnsOf(VarOp parameter);

/// Makes `var` a column of the trainers' handle on `parameter`, which is on the servers.
void makeRemote(VarOp var, VarOp parameter);

}  // namespace fleet::passes
