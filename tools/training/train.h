#pragma once

#include "tools/training/command.h"

namespace fleet::training {

/// Runs this process's part of the plan that `makePlan` gives, of which it needs only that part.
/// The job's other processes are told of any error, also of one from `makePlan`. Returns the exit
/// status.
[[nodiscard]] int runPlan(const RoleMaker &role, const RunFlags &flags,
                          const std::function<plan::Plan()> &makePlan);

}  // namespace fleet::training
