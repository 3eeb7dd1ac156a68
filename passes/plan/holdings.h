#pragma once

#include "passes/passes.h"
#include "runtime/plan/holding.h"

namespace fleet::passes {

/// Whether a trainer's variable matters only by its sum over all trainers, as do the gradients that
/// a merge has yet to all-reduce.
bool isTerm(VarOp var);

/// What each process of a split program holds, of all that a checkpoint needs. The learning rate is
/// left out: it comes from the program, or from its schedule.
plan::Holdings describeHoldings(ModuleOp program);

}  // namespace fleet::passes
