#pragma once

#include "frontends/api/graph.h"
#include "tools/fleet-train/flags.h"

namespace fleet::training {

[[nodiscard]] DistributedStrategy strategyOf(const ProgramFlags &flags,
                                             const frontend::Graph &graph);

/// `main` is the graph itself, or its form for several devices.
[[nodiscard]] plan::Role compileRole(frontend::Graph &graph, frontend::Graph &main,
                                     const std::string &role,
                                     const std::vector<std::string> &fetches,
                                     const passes::LoweringOptions &lowering);

/// The text of the program before `minimize`.
[[nodiscard]] std::string programText(const ProgramFlags &flags, const RunFlags &runFlags);

/// Compiles what `role` runs, or with --emit_plan what every role does.
[[nodiscard]] plan::Plan compilePlan(const ProgramFlags &flags, const RunFlags &runFlags,
                                     const RoleMaker &role);

}  // namespace fleet::training
