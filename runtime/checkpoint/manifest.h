#pragma once

#include "fleet/scope.h"
#include "runtime/checkpoint/manifest.pb.h"
#include "runtime/distributed/process_id.h"
#include "runtime/plan/holding.h"
#include "runtime/plan/mesh.h"

namespace fleet::checkpoint {

// Beside the columns and the ids of a hash table, a shard has its HashTable::Usage.
constexpr const char *kWaitingSuffix = "@WAITING";
constexpr const char *kRecentSuffix = "@RECENT";
constexpr const char *kHandSuffix = "@HAND";

/// A process, and what it holds.
struct Holder {
  plan::Job job;
  plan::Holdings all;  ///< Of the whole job.
  runtime::ProcessId self;
  std::vector<Scope> scopes;  ///< By device.

  [[nodiscard]] bool holds(const plan::Holding &holding) const {
    return self.server ? holding.has_server() && holding.server() == self.index
                       : isHeldBy(holding, job, self.index);
  }
};

[[nodiscard]] inline runtime::ProcessId authorOf(const Shard &shard) {
  return {.server = shard.server(), .index = shard.index()};
}
[[nodiscard]] std::string fileOf(const Shard &shard);

/// The trainers and the mesh of the job that wrote a checkpoint with one.
[[nodiscard]] plan::Job layoutOf(const Manifest &manifest);

[[nodiscard]] std::string printManifest(const Manifest &manifest);
/// Throws unless `text`, which errors call `name`, is whole and its numbers make sense.
[[nodiscard]] Manifest parseManifest(std::string_view text, const std::string &name);

}  // namespace fleet::checkpoint
