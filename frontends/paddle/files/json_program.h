#pragma once

// The JSON programs of Paddle 3, read into the form that the programs of Paddle 2 have.

#include <set>

#include "frontends/paddle/files/model_files.h"

namespace fleet::paddle {

/// The type of an op that only keeps the place of one that is not needed.
inline constexpr const char *kSkippedOp = "skipped";

struct JsonProgram {
  BlockDesc block;  ///< Each op of the file has its own number here too.
  /// Whether each parameter's gradient is stopped, if the file says so.
  std::map<std::string, bool> stopsGradient;
};

/// Throws unless the file is such a program, with a fetch op. An op that has no counterpart keeps
/// its name, such as `pd_op.while`.
[[nodiscard]] JsonProgram readJsonProgram(const std::filesystem::path &file);

}  // namespace fleet::paddle
