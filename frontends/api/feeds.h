#pragma once

#include "frontends/api/graph.h"

namespace fleet::frontend {

/// Marks the feed of a `lod_data` input.
constexpr StringRef kLodAttr = "lod";
/// Ends the name of the input with the lengths of another input's lists, unless those are of ids.
constexpr const char *kLengthsSuffix = "@LENGTHS";

/// The input with this name, or null if there is none.
[[nodiscard]] FeedOp findFeed(const Graph &graph, StringRef name);
/// The shape that an input is fed in, with -1 for each open size.
[[nodiscard]] Shape declaredShapeOf(FeedOp feed);

}  // namespace fleet::frontend
