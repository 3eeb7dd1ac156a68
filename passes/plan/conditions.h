#pragma once

#include "passes/passes.h"
#include "runtime/plan/plan.pb.h"

namespace fleet::passes {

/// The user's file and line. Empty if the op has none.
std::string sourceOf(Operation *op);

/// What the sizes of a step must meet for the ops of `function` to be valid, as far as their types
/// do not show it. It must be asked before the ops are fused.
std::vector<plan::Condition> conditionsOf(FuncOp function);

}  // namespace fleet::passes
