#pragma once

// What passes ask about any op, with the answers for an op that does not say. base.td describes
// the traits and interfaces behind them, and sharding_rule.h how an op can be divided.

#include "ir/ops.h"

namespace fleet::ir {

/// Each group of operands in which `op` is linear while its other operands are fixed. A sum has
/// one group of both operands, and a product has a group for each.
OperandGroups linearOperandsOf(Operation *op);

/// The multiplications that `op` takes for each element of its first result; by default 1.
Extent costPerElementOf(Operation *op);

}  // namespace fleet::ir
