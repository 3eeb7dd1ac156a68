#pragma once

#include "fleet/scope.h"
#include "runtime/checkpoint/manifest.pb.h"
#include "runtime/distributed/roles/process_id.h"
#include "runtime/plan/holding.h"
#include "runtime/plan/mesh.h"

namespace fleet::checkpoint {

// Beside the columns and the ids of a hash table, a shard has its HashTable::Usage.
constexpr const char *kWaitingSuffix = "@WAITING";
constexpr const char *kRecentSuffix = "@RECENT";
constexpr const char *kHandSuffix = "@HAND";

/// Precedes a file's name in the name of the tensor that holds the file's bytes.
constexpr const char *kFilePrefix = "@FILE@";

/// The contents of the files that go with a model, such as its vocabulary, by relative path.
using ModelFiles = std::map<std::string, std::string>;

/// Prefixes of the variables that start fresh in a warm start.
struct FreshVariables {
  /// These variables always start fresh. Variables that only the checkpoint has are left out if
  /// they match.
  std::vector<std::string> named;
  /// These variables start fresh if the checkpoint lacks them, or has them in another shape.
  std::vector<std::string> head;
};

/// A process, and what it holds.
struct Holder {
  plan::Job job;
  plan::Holdings all;  ///< The holdings of the whole job.
  runtime::ProcessId self;
  std::vector<Scope> scopes;  ///< By device.
  ModelFiles files;
  FreshVariables fresh;

  [[nodiscard]] bool holds(const plan::Holding &holding) const {
    return self.server ? holding.has_server() && holding.server() == self.index
                       : isHeldBy(holding, job, self.index);
  }
};

[[nodiscard]] inline runtime::ProcessId authorOf(const Shard &shard) {
  return {.server = shard.server(), .index = shard.index()};
}
[[nodiscard]] std::string fileOf(const Shard &shard);

/// The trainers and the mesh of the job that wrote a checkpoint, if that job had a mesh.
[[nodiscard]] plan::Job layoutOf(const Manifest &manifest);

[[nodiscard]] std::string printManifest(const Manifest &manifest);
/// Throws unless `text`, which errors call `name`, is whole and its numbers make sense.
[[nodiscard]] Manifest parseManifest(std::string_view text, const std::string &name);

}  // namespace fleet::checkpoint
