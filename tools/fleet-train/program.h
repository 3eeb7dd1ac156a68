#pragma once

// The program that the flags describe, before it is distributed.

#include "fleet/model_folder.h"
#include "frontends/api/graph.h"
#include "tools/fleet-train/flags.h"

namespace fleet::training {

[[nodiscard]] std::shared_ptr<frontend::Graph> loadGraph(const ProgramFlags &flags,
                                                         const RunFlags &runFlags);

/// A default of the program's reader. Zero if it has none.
[[nodiscard]] std::int64_t readingOf(const frontend::Graph &graph, llvm::StringRef setting);

/// A run of the program on its reader's generated samples.
[[nodiscard]] plan::Run generatedRun(const frontend::Graph &graph, const RunFlags &flags);

/// An attribute of the program. Empty if it has none.
[[nodiscard]] std::string textOf(const frontend::Graph &graph, llvm::StringRef attribute);

[[nodiscard]] Architecture architectureOf(const std::shared_ptr<frontend::Graph> &graph);

/// The name of the loss. A program that gives none gets one for the value that it minimizes.
std::string nameLoss(frontend::Graph &graph);
/// The same for the last feed.
std::string nameLastFeed(frontend::Graph &graph);

}  // namespace fleet::training
