#pragma once

#include "passes/codegen/scalar.h"

namespace fleet::passes {

/// Replaces each scalar `math.powf` and `math.cos` under `root` with arithmetic, for a device with
/// no C library.
void expandWideMath(Operation *root);

}  // namespace fleet::passes
