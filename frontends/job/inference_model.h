#pragma once

#include "frontends/api/graph.h"

namespace fleet::frontend {

constexpr const char *kInferenceProgram = "inference.mlir";
constexpr const char *kInferenceWeights = "inference.safetensors";

/// The forward pass for `fetches`, which lists those and its feeds. Warns of a feed that it adds.
[[nodiscard]] mlir::OwningOpRef<ModuleOp> inferenceProgramOf(const Graph &graph,
                                                             const std::vector<Fetch> &feeds,
                                                             const std::vector<Fetch> &fetches);

/// The same with the feeds that it needs.
[[nodiscard]] mlir::OwningOpRef<ModuleOp> inferenceProgramOf(const Graph &graph,
                                                             const std::vector<Fetch> &fetches);

[[nodiscard]] std::vector<std::string> variablesOf(ModuleOp program);

/// Puts the variables of `program`, which was read from `text`, in the executor's scope. Throws
/// unless `weights`, a file or a folder, has them all.
void loadInferenceWeights(ModuleOp program, const Program &startup,
                          const std::filesystem::path &weights, const std::filesystem::path &text,
                          const Executor &executor);

}  // namespace fleet::frontend
