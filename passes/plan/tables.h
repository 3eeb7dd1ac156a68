#pragma once

// The parts of a plan that concern tables and sparse gradients.

#include "passes/passes.h"
#include "runtime/plan/plan.pb.h"

namespace fleet::passes {

/// The key of a named stream of random numbers, in the program of `op`.
uint64_t keyOf(Operation *op, const llvm::Twine &stream);

plan::MakeTable toPlan(MakeTableOp op);
plan::Lookup toPlan(LookupOp op);
plan::Store toPlan(StoreOp op);

/// Lists the sparse gradients of a send or a receive, which fleet-decompose has divided in two.
void describeSparse(Operation *op, plan::Exchange &exchange);

}  // namespace fleet::passes
