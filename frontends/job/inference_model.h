#pragma once

#include "frontends/api/graph.h"

namespace fleet::frontend {

constexpr const char *kInferenceProgram = "inference.mlir";
constexpr const char *kInferenceWeights = "inference.safetensors";

/// Returns the forward pass for `fetches`, with attributes that list its feeds and fetches. A
/// needed input that `feeds` lacks is added, with a warning.
[[nodiscard]] mlir::OwningOpRef<ModuleOp> inferenceProgramOf(const Graph &graph,
                                                             const std::vector<Fetch> &feeds,
                                                             const std::vector<Fetch> &fetches);

/// Returns the forward pass for `fetches`, whose feeds are the inputs that it needs.
[[nodiscard]] mlir::OwningOpRef<ModuleOp> inferenceProgramOf(const Graph &graph,
                                                             const std::vector<Fetch> &fetches);

[[nodiscard]] std::vector<std::string> variablesOf(ModuleOp program);

/// Puts the variables of `program`, which was read from `text`, in the executor's scope. Throws
/// unless `weights`, a file or a folder, has them all.
void loadInferenceWeights(ModuleOp program, const Program &startup,
                          const std::filesystem::path &weights, const std::filesystem::path &text,
                          const Executor &executor);

}  // namespace fleet::frontend
