#pragma once

#include <optional>

#include "fleet/role_maker.h"

namespace fleet::frontend {

/// The role that `fleet::init` was given, if it has been called.
std::optional<RoleMaker> &givenRole();
/// That role, or the role of a process alone.
[[nodiscard]] RoleMaker currentRole();

}  // namespace fleet::frontend
