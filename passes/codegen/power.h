#pragma once

#include "passes/codegen/scalar.h"

namespace fleet::passes {

/// Replaces each scalar `math.powf` under `root` with arithmetic, for a device with no C library.
void expandPowers(Operation *root);

}  // namespace fleet::passes
