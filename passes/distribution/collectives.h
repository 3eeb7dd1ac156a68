#pragma once

#include "passes/passes.h"

namespace fleet::passes {

/// Sinks each all-reduce and broadcast over `group` to just before the first op that needs one of
/// their results, and merges those of a kind that then meet.
void coalesceCollectives(Block &block, StringRef group,
                         int64_t bucketBytes = std::numeric_limits<int64_t>::max());

}  // namespace fleet::passes
