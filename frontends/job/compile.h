#pragma once

#include "frontends/api/graph.h"

namespace fleet::frontend {

/// `main` is the graph itself, or its form for several devices.
[[nodiscard]] plan::Role compileRole(Graph &graph, Graph &main, const std::string &role,
                                     const std::vector<std::string> &fetches,
                                     const passes::LoweringOptions &lowering);

/// The further functions of a role, which are none unless the job is asynchronous. They run on the
/// processor of `target`.
[[nodiscard]] plan::AsyncFunctions compileAsyncFunctions(Graph &graph, const std::string &role,
                                                         const passes::Target &target = {});

/// How the program is fed unless a run's options say otherwise.
[[nodiscard]] plan::Run defaultRunOf(const Graph &graph);

/// A run of the program on its reader's generated samples.
[[nodiscard]] plan::Run generatedRun(const Graph &graph, const RunOptions &options);

}  // namespace fleet::frontend
