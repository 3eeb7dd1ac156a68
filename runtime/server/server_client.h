#pragma once

#include <atomic>

#include "runtime/distributed/cluster/cluster.h"
#include "runtime/distributed/cluster/message.h"

namespace fleet::runtime {

/// Makes a trainer's requests to the servers, from any thread. The remote tables of a scope keep
/// their client after the job has ended.
class ServerClient {
 public:
  explicit ServerClient(Cluster &cluster) : cluster_(&cluster) {}

  /// Makes later requests throw.
  void close() { cluster_ = nullptr; }

  /// Sends a message whose header is a request. Returns the ticket for awaitReply().
  std::int64_t send(int server, MessageView &request) {
    if (cluster_ == nullptr) {
      const protocol::Request &asked = request.header.request();
      fail("table '{}' is on the servers, which this trainer has left; use it before stop_worker()",
           asked.has_table() ? asked.table().table() : asked.variable().name());
    }
    const std::int64_t ticket = ++tickets_;
    request.header.mutable_request()->set_ticket(ticket);
    cluster_->send(server, request);
    return ticket;
  }

  /// Reuses the memory of `reply`.
  void awaitReply(int server, std::int64_t ticket, Message &reply) {
    const auto isOwn = [&](int peer, std::size_t /*position*/, const Message &message) {
      return peer == server && message.header.has_reply() &&
             message.header.reply().ticket() == ticket;
    };
    cluster_->await(std::cref(isOwn), server, reply);
  }

  /// Sends a request, and waits for the reply.
  [[nodiscard]] Message call(int server, MessageView &request) {
    Message reply;
    awaitReply(server, send(server, request), reply);
    return reply;
  }

 private:
  Cluster *cluster_;
  std::atomic<std::int64_t> tickets_ = 0;
};

}  // namespace fleet::runtime
