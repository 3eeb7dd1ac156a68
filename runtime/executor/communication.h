#pragma once

#include "runtime/executor/binding.h"

namespace fleet::runtime {

/// Whether the step, or one inside it, needs other processes.
[[nodiscard]] bool communicates(const plan::Step &step);

/// Binds a collective, a send or a receive.
[[nodiscard]] Action bindCommunication(const BoundStep &bound);

}  // namespace fleet::runtime
