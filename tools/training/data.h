#pragma once

#include "fleet/dataset.h"
#include "fleet/scope.h"
#include "runtime/plan/plan.pb.h"

namespace fleet::training {

/// The samples for the feeds of `function`, from where `run` says. Throws if they do not fit.
[[nodiscard]] std::shared_ptr<const Dataset> openData(const plan::Run &run, Split split,
                                                      const plan::Function &function, int trainers,
                                                      int threads);

/// Fills the variables of the program's tree, if it has one, after its startup.
void setTree(const plan::Run &run, Scope scope);

}  // namespace fleet::training
