#pragma once

// The program that the flags describe, before it is distributed.

#include "frontends/api/graph.h"
#include "tools/support/flags.h"

namespace fleet::training {

[[nodiscard]] std::shared_ptr<frontend::Graph> loadGraph(const ProgramFlags &flags,
                                                         const RunOptions &run);

}  // namespace fleet::training
