#pragma once

#include "runtime/checkpoint/manifest.h"
#include "runtime/checkpoint/store.h"
#include "runtime/distributed/cluster/cluster.h"

namespace fleet::checkpoint {

struct Loaded {
  std::string notes;  ///< Lines about the variables that only one side has.
  /// The steps in an open window of gradient merge that this job cannot take over.
  std::int64_t droppedSteps = 0;
  ModelFiles files;
};

/// Gives this process's holdings their values, from a checkpoint of any job. It opens only the
/// shards that have these holdings. Trainers call it at once with their `group`, for which the
/// first trainer reads.
///
/// With `weightsOnly`, the model may differ in the variables that the holder's `fresh` names.
/// Throws if the model has changed or a shard is missing or damaged.
Loaded restore(const Manifest &manifest, Store &store, Holder &holder, runtime::Group *group,
               bool weightsOnly);

}  // namespace fleet::checkpoint
