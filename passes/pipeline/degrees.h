#pragma once

#include "ir/mesh.h"
#include "passes/pipeline/strategy.h"

namespace fleet::passes {

/// The mesh that a strategy asks for. The error names the fields that contradict each other or the
/// job, and says what would work.
llvm::Expected<Mesh> meshFor(const proto::DistributedStrategy &strategy, int trainers);

}  // namespace fleet::passes
