#pragma once

#include "runtime/core/executable.h"
#include "runtime/train/batches.h"

namespace fleet::training {

using Measures = google::protobuf::RepeatedPtrField<plan::Measure>;

/// Each measure's name and value, with the loss first.
using TestResult = std::vector<std::pair<std::string, double>>;

/// Runs `forward` over one epoch of `batches`, in this process alone. Neighbouring measures of one
/// name add up, as the means of a loss do. `afterBatch` may fetch more.
[[nodiscard]] TestResult evaluate(runtime::Executable &forward, const Measures &measures,
                                  Batches &batches, const std::function<void()> &afterBatch = {});

}  // namespace fleet::training
