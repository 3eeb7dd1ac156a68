#pragma once

#include "fleet/dataset.h"
#include "runtime/plan/plan.pb.h"

namespace fleet::training {

/// The samples for the feeds of `function`, from where `run` says. Throws if they do not fit.
[[nodiscard]] std::shared_ptr<const Dataset> openData(const plan::Run &run, Split split,
                                                      const plan::Function &function, int trainers);

}  // namespace fleet::training
