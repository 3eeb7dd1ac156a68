#pragma once

#include <functional>

#include "fleet/plan.h"

namespace fleet::training {

/// Runs this process's part of a job, as Plan::run does. An error fails the whole job, even one in
/// `makePlan`, so the other processes do not wait for this one.
RunResult runPlan(const RoleMaker &role, RunOptions options, const std::function<Plan()> &makePlan);

/// What a command exits with after a run.
[[nodiscard]] int exitStatusOf(const RunResult &result);

}  // namespace fleet::training
