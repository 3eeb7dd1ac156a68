#pragma once

// Saved variables, wherever in a job they are held: a model, its optimizer's state, and deltas.

#include <filesystem>

#include "runtime/saving/whole_state.h"

namespace fleet::runtime {

constexpr const char *kOptimizerFile = "optimizer.safetensors";

/// Writes all of the optimizer's state but the sums of an unfinished window of gradient merge.
void saveOptimizer(const std::filesystem::path &file, WholeState &state);

/// A folder's `base-NNNNNN.safetensors` and `delta-NNNNNN.safetensors` are numbered in one series.
/// Returns the next name of that `kind`.
[[nodiscard]] std::string nextExportIn(const std::filesystem::path &folder, std::string_view kind);
/// Has `save` write a base, and makes the next delta count its changes from that base.
void exportBase(WholeState &state, const std::function<void()> &save);
/// Writes the model with only the rows that have changed since the last export. If the file is a
/// delta already, its rows are written again too. `follows` is the name of the last export, if any.
void exportDelta(const std::filesystem::path &file, WholeState &state, const std::string &follows);
/// Throws if `file` is a delta that does not follow the file that was loaded `last`. If `last` has
/// no value, nothing has been loaded. If it is an empty name, the loaded values may come from any
/// export.
void requireInOrder(const std::filesystem::path &file, const std::optional<std::string> &last);

struct SavedFiles {
  /// Finds the files of a folder, or takes one file. A model's own file may hold the optimizer's
  /// state too.
  [[nodiscard]] static SavedFiles at(const std::filesystem::path &path);
  /// Whether the files have any of the state of these variables.
  [[nodiscard]] bool hasStateOf(const plan::Holdings &variables) const;

  std::filesystem::path weights;  ///< A model or a delta.
  std::filesystem::path state;    ///< Empty to leave the optimizer's state as it is.
};

/// Throws if a shape does not fit the variables of `state`, or a variable of the model is missing.
void requireLoadable(const SavedFiles &files, const WholeState &state);

struct LoadedVariables {
  std::vector<std::string> names;  ///< The variables that the files have.
  std::uint64_t digest = 0;        ///< A hash of the values that no server holds.
};
/// Loads the variables of `state` from `files`, after the checks of requireLoadable().
LoadedVariables loadSaved(const SavedFiles &files, WholeState &state);

}  // namespace fleet::runtime
