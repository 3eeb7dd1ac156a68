#pragma once

// What the flags ask of `compile`.

#include "fleet/compile.h"
#include "frontends/api/graph.h"
#include "tools/support/flags.h"

namespace fleet::training {

[[nodiscard]] DistributedStrategy strategyOf(const ProgramFlags &flags,
                                             const frontend::Graph &graph);

/// Compiles what `role` runs, or with --emit_plan what every role does.
[[nodiscard]] Plan compileByFlags(const ProgramFlags &flags, const RunOptions &run,
                                  const RoleMaker &role);

}  // namespace fleet::training
