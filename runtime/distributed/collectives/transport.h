#pragma once

#include <memory>
#include <string>

#include "runtime/distributed/cluster/cluster.h"
#include "runtime/distributed/collectives/groups.h"
#include "runtime/distributed/control/control_client.h"

namespace fleet::runtime {

/// Agrees on a transport with the group's members, and connects to them. All members must call this
/// at once. TCP goes through the local `address`.
///
/// If any member fails to share memory, all use TCP, and rank 0 says why on standard error.
[[nodiscard]] std::unique_ptr<ClosableGroup> connectGroup(
    const std::shared_ptr<ControlClient> &control, const Membership &membership,
    const ClusterOptions &options, const std::string &address);

}  // namespace fleet::runtime
