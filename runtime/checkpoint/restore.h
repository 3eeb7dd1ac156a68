#pragma once

#include "runtime/checkpoint/manifest.h"
#include "runtime/checkpoint/store.h"
#include "runtime/distributed/cluster.h"

namespace fleet::checkpoint {

/// Gives this process's holdings their values, from a checkpoint of any job. It opens only the
/// shards that have those. Trainers call it at once with their `group`, for which the first reads.
///
/// With `weightsOnly`, the model need not be the same. Returns lines about the variables that only
/// one side has, and throws if the model has changed or a shard is missing or damaged.
std::string restore(const Manifest &manifest, Store &store, Holder &holder, runtime::Group *group,
                    bool weightsOnly);

}  // namespace fleet::checkpoint
