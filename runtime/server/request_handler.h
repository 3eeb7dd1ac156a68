#pragma once

#include <map>

#include "runtime/distributed/cluster/cluster.h"
#include "runtime/profile/profiler.h"
#include "runtime/server/variable_store.h"
#include "runtime/tables/row_store.h"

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
  RequestHandler(Cluster &cluster, const plan::Job &job, int rank, Scope scope,
                 const ServerOptions &options)
      : cluster_(cluster), job_(job), rank_(rank), scope_(std::move(scope)), options_(options) {}

  void setProfiler(profile::Profiler *profiler) { profiler_ = profiler; }

  [[nodiscard]] static bool handles(const Message &message) {
    return message.header.has_request() || message.header.has_checkpoint();
  }
  /// Throws, with the cause, if the message is malformed.
  void handle(int trainer, const Message &message);

 private:
  /// This server's rows of a table. Throws if it has none.
  [[nodiscard]] RowStore &rowsOf(std::string_view table);
  void answerForTable(int trainer, const Message &message);
  void answerForProfile(int trainer, const Message &message);
  void sendReply(int trainer, const Message &request, MessageView &reply);

  Cluster &cluster_;
  const plan::Job &job_;
  int rank_;
  Scope scope_;
  const ServerOptions &options_;
  profile::Profiler *profiler_ = nullptr;
  VariableStore variables_;
  std::map<std::string, std::unique_ptr<RowStore>> ranges_;  ///< By the name of a block.
  std::vector<float> rows_;
};

}  // namespace fleet::runtime
