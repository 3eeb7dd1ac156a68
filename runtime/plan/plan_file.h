#pragma once

#include <filesystem>

#include "runtime/plan/plan.pb.h"

namespace fleet::runtime {

/// Writes `plan` for `fleet-exec`, replacing `path` atomically.
void savePlan(const plan::Plan &plan, const std::filesystem::path &path);

/// Throws if the file is not a plan, has a later version or is damaged. A plan holds machine code,
/// so it deserves the trust that a program does.
[[nodiscard]] plan::Plan loadPlan(const std::filesystem::path &path);

}  // namespace fleet::runtime
