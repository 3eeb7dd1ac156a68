#pragma once

#include "passes/codegen/scalar.h"

namespace fleet::passes {

/// Replaces each scalar `math.powf`, `math.sin` and `math.cos` under `root` with arithmetic. A GPU
/// has no C library, and on a CPU that takes one element at a time.
void expandWideMath(Operation *root);

}  // namespace fleet::passes
