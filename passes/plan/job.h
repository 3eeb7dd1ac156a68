#pragma once

#include "passes/passes.h"
#include "runtime/plan/plan.pb.h"

namespace fleet::passes {

/// The size and the mode of the program's job, where its parameters are, and a hash of all that its
/// processes must agree on. The seed and the model's initial values are left out of the hash,
/// since rank 0 or the servers supply those values.
plan::Job describeJob(ModuleOp program);

/// The number of the pipeline stage that `role` runs.
int numberOfStage(RoleOp role);
/// The axis that a group declares, or that a collective runs over. Null for any other op.
std::optional<plan::Axis> axisOf(Operation *op);
/// Null unless `op` sends or receives between two stages.
std::optional<plan::HandOver> handOverOf(Operation *op);

}  // namespace fleet::passes
