#pragma once

#include "frontends/api/graph.h"

namespace fleet::frontend {

/// Whether `op` gives the rows of lists, as `lod_data` and `rows_of` do.
[[nodiscard]] bool isRowsOfLists(Operation *op);
/// Whether such rows are among the values for each sample that `value` is computed from.
[[nodiscard]] bool comesFromLists(Value value);
/// The one padded input of ids whose samples and positions `value` begins with. Null if there is
/// no such input, or several.
[[nodiscard]] FeedOp paddedSourceOf(Value value);

}  // namespace fleet::frontend
