#pragma once

#include "ir/payload.h"
#include "passes/passes.h"

namespace fleet::passes {

/// All that a communication op says beyond its payload and its tags.
inline Attribute settingsOf(Operation *op) {
  mlir::NamedAttrList settings = cast<mlir::DictionaryAttr>(op->getPropertiesAsAttribute());
  settings.erase(kPayloadsAttr);
  if (auto total = dyn_cast<AllReduceOp>(op); total && total.getRing() == 0) settings.erase("ring");
  return settings.getDictionary(op->getContext());
}

/// Sinks each all-reduce and broadcast over `group` to just before the first op that needs one of
/// their results, and merges those of a kind that then meet.
void coalesceCollectives(Block &block, StringRef group,
                         int64_t bucketBytes = std::numeric_limits<int64_t>::max());

}  // namespace fleet::passes
