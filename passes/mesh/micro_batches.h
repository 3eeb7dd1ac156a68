#pragma once

#include "passes/mesh/cuts.h"

namespace fleet::passes {

/// Moves the work on samples into a `fleet.micro_batches`, which adds its sums up in variables.
/// The ops that the loop needs come before it, and the ops that need its sums come after it.
FailureOr<MicroBatchesOp> loopOverMicroBatches(Block &main, int64_t count);

}  // namespace fleet::passes
