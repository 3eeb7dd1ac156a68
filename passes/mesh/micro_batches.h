#pragma once

#include "passes/mesh/cuts.h"

namespace fleet::passes {

/// Moves the work on samples into a `fleet.micro_batches`, which adds its sums up in variables.
/// What that needs comes before it, and what needs those sums after it.
FailureOr<MicroBatchesOp> loopOverMicroBatches(Block &main, int64_t count);

}  // namespace fleet::passes
