#pragma once

#include <absl/container/inlined_vector.h>

#include <atomic>

#include "runtime/server/protocol.h"

namespace fleet::runtime {

/// A trainer's requests to the servers, from any thread. The scope's tables keep it after the job.
class Client {
 public:
  explicit Client(Cluster &cluster) : cluster_(&cluster) {}

  void close() { cluster_ = nullptr; }

  /// Returns the ticket for awaitReply().
  std::int64_t ask(int server, std::string_view tag, std::string_view table,
                   std::span<const std::int64_t> ids = {},
                   std::span<const std::span<const std::byte>> more = {}) {
    if (cluster_ == nullptr)
      fail("table '{}' is on the servers, which this trainer has left; use it before stop_worker()",
           table);
    const std::int64_t ticket = ++tickets_;
    absl::InlinedVector<std::span<const std::byte>, 6> parts = {
        protocol::bytesOf(ticket), protocol::bytesOf(table), protocol::bytesOf(ids)};
    parts.insert(parts.end(), more.begin(), more.end());
    cluster_->send(server, tag, parts);
    return ticket;
  }

  /// The answer is part 1 of `reply`.
  void awaitReply(int server, std::int64_t ticket, Message &reply) {
    const auto isOwn = [&](int peer, std::size_t /*position*/, const Message &message) {
      return peer == server && message.tag == protocol::kReply &&
             protocol::valueOf<std::int64_t>(message, 0) == ticket;
    };
    cluster_->await(std::cref(isOwn), server, reply);
  }

 private:
  Cluster *cluster_;
  std::atomic<std::int64_t> tickets_ = 0;
};

}  // namespace fleet::runtime
