#pragma once

#include "passes/passes.h"

namespace fleet::passes {

/// A text that is equal for two conditions, in any roles, only if they are equal in every step.
/// Null if `condition` may differ between processes: it must follow from constants, `global_batch`
/// and variables of the role that follow from those alone.
std::optional<std::string> sharedCondition(Value condition);

}  // namespace fleet::passes
