#pragma once

#include "tools/fleet-train/flags.h"

namespace fleet::training {

/// The text of the program before `minimize`.
[[nodiscard]] std::string programText(const ProgramFlags &flags, const RunFlags &runFlags);

/// Compiles what `role` runs, or with --emit_plan what every role does.
[[nodiscard]] plan::Plan compilePlan(const ProgramFlags &flags, const RunFlags &runFlags,
                                     const RoleMaker &role);

}  // namespace fleet::training
