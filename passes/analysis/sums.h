#pragma once

// The ways to lower `fleet.sum_terms`, which the strategies share.

#include "passes/passes.h"

namespace fleet::passes {

/// This trainer's term of a value that all trainers hold whole: the terms add up to the value.
Value termOf(Builder &b, Value whole);

/// Erases a sum, with its names, if only those use it. A strategy that has taken the terms
/// elsewhere calls this, since no trainer then has the whole value to fetch.
void eraseIfOnlyNamed(SumTermsOp sum);

/// Lowers each sum under `root` to an all-reduce, or for a sparse gradient to an all-gather.
void lowerSumsToCollectives(Operation *root);

/// Gives the users of a sum or a gather its operands, as is right for one trainer.
void bypass(Operation *collective);

}  // namespace fleet::passes
