#include "frontends/api/role.h"

namespace fleet::frontend {

std::optional<RoleMaker> &givenRole() {
  // Never destroyed, since the process leaves its job at exit.
  static auto *const role = new std::optional<RoleMaker>();
  return *role;
}

RoleMaker currentRole() { return givenRole().value_or(RoleMaker()); }

}  // namespace fleet::frontend
