#pragma once

#include <memory>

#include "fleet/role_maker.h"
#include "runtime/distributed/cluster/cluster.h"

namespace fleet::runtime {

/// Connects this process to its job, and waits until all the others have done the same. A job of
/// one process opens no socket.
///
/// Throws an Error if this process's port is taken, if a peer does not start in time, if two
/// processes disagree on the job, or if the job reaches beyond loopback without a token.
[[nodiscard]] std::unique_ptr<Cluster> joinCluster(const RoleMaker &role,
                                                   const ClusterOptions &options);

/// In place of joining, tells the job's other processes why this one cannot, so that they do not
/// wait for it. It gives them a few seconds to appear.
void declineCluster(const RoleMaker &role, std::string_view reason) noexcept;

/// The default options, without shared memory if FLEET_SHARED_MEMORY is 0, and with
/// FLEET_MAX_MESSAGE_MB, FLEET_RESTART_COUNT, FLEET_NOTES and the variables of settings.h and
/// access.h. Throws an Error that names a malformed one.
[[nodiscard]] ClusterOptions clusterOptionsFromEnvironment();
[[nodiscard]] ClusterOptions clusterOptionsFromEnvironment(const Environment &environment);

}  // namespace fleet::runtime
