#pragma once

#include "passes/passes.h"
#include "runtime/plan/plan.pb.h"

namespace fleet::passes {

/// The size and the mode of the program's job, where its parameters are, and a hash of all that its
/// processes must agree on. The seed and the model's initial values are left out of that, since
/// those of rank 0 or of the servers win.
plan::Job describeJob(ModuleOp program);

/// Of a role of a pipeline.
int numberOfStage(RoleOp role);
/// That of a group that is an axis, or of a collective over one.
std::optional<plan::Axis> axisOf(Operation *op);
/// Null unless `op` sends or receives between two stages.
std::optional<plan::HandOver> handOverOf(Operation *op);

}  // namespace fleet::passes
