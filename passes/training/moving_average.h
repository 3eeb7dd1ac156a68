#pragma once

#include "passes/training/update.h"

namespace fleet::passes {

/// Adds the new value of each parameter that is no hash table to its moving average.
void buildMovingAverages(Builder &b, Settings &average, llvm::MutableArrayRef<Gradient> gradients);

}  // namespace fleet::passes
