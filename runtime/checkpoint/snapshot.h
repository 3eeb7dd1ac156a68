#pragma once

#include "runtime/checkpoint/manifest.h"
#include "runtime/checkpoint/store.h"
#include "runtime/data/files/safetensors_stream.h"
#include "runtime/distributed/cluster/cluster.h"

namespace fleet::checkpoint {

/// What one process holds at one moment, to be written while training goes on.
class Snapshot {
 public:
  /// All trainers take their snapshots at once. The first trainer's snapshot has all that it holds,
  /// and the other snapshots have only what differs.
  Snapshot(Holder &holder, runtime::Cluster &cluster);

  /// Writes the shard, and describes it. Throws if a parameter is not finite, or if `watch` does.
  [[nodiscard]] Shard write(Store &store, std::int64_t step, const std::function<void()> &watch) &&;

 private:
  void addVariables(Holder &holder, runtime::Cluster &cluster);
  void addParts(Holder &holder, runtime::Cluster &cluster);
  void addTables(Holder &holder);
  void add(const plan::Holding &holding, int device, StreamedTensor tensor);

  Shard shard_;
  std::vector<StreamedTensor> tensors_;
};

}  // namespace fleet::checkpoint
