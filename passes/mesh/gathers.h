#pragma once

#include "passes/mesh/cuts.h"

namespace fleet::passes {

/// Joins the parts that a `fleet.all_stack` has given into a tensor of `shape`.
Expr joinShards(Builder &b, Value stacked, ArrayRef<Extent> shape);

/// Starts gathering these parts over @sharding.
AllStackOp stackShards(Builder &b, ArrayRef<StringRef> names, ValueRange parts);

/// Replaces the `reads` of sharded variables, which still have the whole types, with gathers of
/// about `segmentBytes`, each begun one segment early. With `twice`, the backward pass gathers the
/// variables again.
void gatherParameters(Block &main, ArrayRef<ReadOp> reads, int64_t segmentBytes, bool twice);

}  // namespace fleet::passes
