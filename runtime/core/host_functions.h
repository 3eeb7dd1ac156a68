#pragma once

// The user's own functions that the steps of a plan call.

#include "runtime/core/binding.h"

namespace fleet::runtime {

/// Fills `results`, which start as zeros.
using HostFunction =
    std::function<void(const std::vector<Tensor> &inputs, const std::vector<Tensor> &results)>;

/// Keeps `function` for as long as the process lives, and returns its number.
[[nodiscard]] std::int64_t addHostFunction(HostFunction function);

/// Binds a call, whose operands are in the host's memory.
[[nodiscard]] Action bindCall(const BoundStep &bound);

}  // namespace fleet::runtime
