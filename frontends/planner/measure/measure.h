#pragma once

#include <optional>

#include "fleet/role_maker.h"
#include "frontends/planner/cluster.pb.h"

namespace fleet::planner {

/// Times small networks and messages in all processes of a job at once. Only the first trainer gets
/// the cluster's description. With 0 `threads`, the process uses its share of the cores.
[[nodiscard]] std::optional<proto::Cluster> measureCluster(const RoleMaker &role, bool onGpu,
                                                           int threads);

}  // namespace fleet::planner
