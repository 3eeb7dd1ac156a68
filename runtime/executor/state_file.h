#pragma once

// The safetensors files that go with a saved model: its optimizer's state, and deltas.

#include <filesystem>

#include "runtime/executor/whole_state.h"

namespace fleet::runtime {

constexpr const char *kOptimizerFile = "optimizer.safetensors";

/// All state but the sums of an unfinished window of gradient merge.
void saveOptimizer(const std::filesystem::path &file, WholeState &state);

// A folder's `base-NNNNNN.safetensors` and `delta-NNNNNN.safetensors` are numbered in one series.

/// Has `save` write the file of that name, and makes its rows those from which the next delta
/// counts.
void exportBase(const std::filesystem::path &folder, WholeState &state,
                const std::function<void(std::string_view file)> &save);
/// Writes the model with only the rows that have changed since the last export.
void exportDelta(const std::filesystem::path &folder, WholeState &state);

/// Loads a model or a delta, or `isState`, the optimizer's state. Nothing changes if a shape does
/// not fit. What the file lacks keeps its value, with a warning. Returns the names of the rest.
std::vector<std::string> loadWhole(const std::filesystem::path &file, WholeState &state,
                                   bool isState);

}  // namespace fleet::runtime
