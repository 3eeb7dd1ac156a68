#pragma once

// Brings the recordings of a job's processes together, on one clock.

#include "runtime/profile/profiler.h"
#include "runtime/server/server_client.h"

namespace fleet::profile {

/// Every trainer gets every trainer's recording, which limits their number.
constexpr int kMostTrainers = 128;

/// All trainers call this once they have stopped. The first trainer that is left gets the trainers'
/// recordings and then the servers', and the others get none. `client` is null without servers.
[[nodiscard]] std::vector<Recording> collect(const Profiler &profiler, const plan::Job &job,
                                             runtime::Cluster &cluster,
                                             runtime::ServerClient *client);

}  // namespace fleet::profile
