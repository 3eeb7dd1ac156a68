#pragma once

#include "tools/training/command.h"

namespace fleet::training {

/// Throws if the results could not be saved. Call it before anything slow.
void checkOutputs(const RunFlags &flags, const RoleMaker &role);

/// Runs this process's part of a plan, of which it needs only that part.
void runPlan(plan::Plan plan, const RoleMaker &role, const RunFlags &flags);

}  // namespace fleet::training
