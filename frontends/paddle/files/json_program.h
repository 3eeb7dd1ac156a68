#pragma once

// The JSON programs of Paddle 3, read into the form that the programs of Paddle 2 have.

#include <set>

#include "frontends/paddle/files/model_files.h"

namespace fleet::paddle {

struct JsonProgram {
  /// Its ops are numbered in the order of the file's text. One op there may be several here.
  ProgramDesc program;
  /// Whether each parameter's gradient is stopped, if the file says so.
  std::map<std::string, bool> stopsGradient;
};

/// Throws unless the file is such a program, with a fetch op. An op that has no counterpart keeps
/// its name, such as `pd_op.nonzero`.
[[nodiscard]] JsonProgram readJsonProgram(const std::filesystem::path &file);

}  // namespace fleet::paddle
