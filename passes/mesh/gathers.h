#pragma once

#include "passes/mesh/cuts.h"

namespace fleet::passes {

/// The whole, of that shape, of the parts that a `fleet.all_stack` has given.
Expr joinShards(Builder &b, Value stacked, ArrayRef<Extent> shape);

/// Starts gathering these parts over @sharding.
AllStackOp stackShards(Builder &b, ArrayRef<StringRef> names, ValueRange parts);

/// The `reads` of `main` still have the whole types of variables that are now sharded. This gives
/// their users those values from gathers of about `segmentBytes`, each begun one segment early.
/// With `twice`, the backward pass gathers them again.
void gatherParameters(Block &main, ArrayRef<ReadOp> reads, int64_t segmentBytes, bool twice);

}  // namespace fleet::passes
