#pragma once

#include "runtime/distributed/cluster/cluster.h"
#include "runtime/profile/profiler.h"
#include "runtime/server/server_blocks.h"
#include "runtime/server/variable_store.h"

namespace fleet::runtime {

struct ServerOptions {
  /// No request or step of a peer's can make the server allocate more than this.
  std::size_t mostBytes = SIZE_MAX;
  /// Has asynchronous updates wait until each trainer has sent one or has paused, and then applies
  /// them by rank.
  bool fixedOrder = false;
  /// Called between two updates.
  std::function<void(const protocol::CheckpointOrder &)> onCheckpointOrder;
};

/// Handles the messages that a server may get at any time: requests, and orders for checkpoints.
class RequestHandler {
 public:
  RequestHandler(Cluster &cluster, ServerBlocks &blocks, Scope scope, const ServerOptions &options)
      : cluster_(cluster), blocks_(blocks), scope_(std::move(scope)), options_(options) {}

  void setProfiler(profile::Profiler *profiler) { profiler_ = profiler; }

  [[nodiscard]] static bool handles(const Message &message) {
    return message.header.has_request() || message.header.has_checkpoint();
  }
  /// Throws, with the cause, if the message is malformed.
  void handle(int trainer, const Message &message);

 private:
  void answerForTable(int trainer, const Message &message);
  void answerForProfile(int trainer, const Message &message);
  void sendReply(int trainer, const Message &request, MessageView &reply);

  Cluster &cluster_;
  ServerBlocks &blocks_;
  Scope scope_;
  const ServerOptions &options_;
  profile::Profiler *profiler_ = nullptr;
  VariableStore variables_;
  std::vector<float> rows_;
};

}  // namespace fleet::runtime
