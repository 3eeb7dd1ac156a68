#pragma once

#include <fstream>
#include <functional>
#include <optional>

#include "runtime/distributed/cluster/cluster.h"

namespace fleet::runtime {

/// Whose message a process took, or that none had come, each time that depended on timing. Nothing
/// else does in an asynchronous job, so a job that follows such a record repeats bit for bit.
class MessageOrder {
 public:
  using Take = std::function<std::optional<int>()>;

  /// Opens this process's file in the folder that `options` names for recording or for replaying.
  MessageOrder(const ClusterOptions &options, ProcessId self);

  /// Records the result of `takeAny`, or has `takeFrom` wait for the peer that was recorded. If
  /// none was, a call that `waits` does so until all peers have finished.
  std::optional<int> take(const Take &takeAny, const std::function<void(int)> &takeFrom,
                          bool waits);

  /// Throws if the record could not be written, or has not been followed to its end.
  void finish();

 private:
  bool replays_;
  std::string path_;
  std::fstream file_;
};

}  // namespace fleet::runtime
