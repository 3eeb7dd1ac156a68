#pragma once

#include "tools/fleetrun/job.h"

namespace fleet::launch {

/// Runs the job until none of its processes is left, and returns fleetrun's exit code.
///
/// No process can clean up after its own SIGKILL, so there are two: the one that the user started
/// passes signals on to a supervisor, which runs the job. If either dies, the other kills the job.
/// Each restart has a new supervisor, because one that has started threads cannot fork safely.
[[nodiscard]] int runJob(const Job &job, const Options &options);

}  // namespace fleet::launch
