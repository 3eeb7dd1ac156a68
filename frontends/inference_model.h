#pragma once

#include "frontends/graph.h"

namespace fleet::frontend {

constexpr const char *kInferenceProgram = "inference.mlir";
constexpr const char *kInferenceWeights = "inference.safetensors";

/// The forward pass for `fetches`, which lists those and its feeds. Warns of a feed that it adds.
[[nodiscard]] mlir::OwningOpRef<ModuleOp> inferenceProgramOf(const Graph &graph,
                                                             const std::vector<Fetch> &feeds,
                                                             const std::vector<Fetch> &fetches);

[[nodiscard]] std::vector<std::string> variablesOf(ModuleOp program);

}  // namespace fleet::frontend
