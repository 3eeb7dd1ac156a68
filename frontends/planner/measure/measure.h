#pragma once

#include <optional>

#include "fleet/role_maker.h"
#include "frontends/planner/cluster.pb.h"

namespace fleet::planner {

/// Times small networks and messages in all processes of a job at once. The first trainer gets the
/// description. `threads` is zero for this process's share.
[[nodiscard]] std::optional<proto::Cluster> measureCluster(const RoleMaker &role, bool onGpu,
                                                           int threads);

}  // namespace fleet::planner
