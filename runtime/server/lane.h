#pragma once

#include <deque>

#include "runtime/core/post.h"
#include "runtime/server/protocol.h"

namespace fleet::runtime {

/// What an asynchronous trainer has on its way to one server, and has heard back.
///
/// Two messages travel at a time. Later ones wait in a bounded queue, where they may be merged.
class Lane {
 public:
  /// In a `fixedOrder`, all answers but that to the latest message count as having come.
  Lane(Cluster &cluster, int server, const plan::Async &settings, bool fixedOrder)
      : cluster_(cluster), server_(server), settings_(settings), fixedOrder_(fixedOrder) {}

  /// Sends the result of a step, or queues it. Waits while the queue is full.
  void push(std::string_view tag, std::span<const Part> parts, std::int64_t samples);
  /// Sets the clock. Like any message, that brings the server's values.
  void setClock(std::int64_t clock);

  /// Takes the answers that have come, and waits for more until a step may begin.
  void awaitTurn();
  /// Waits until the server has applied all that it was given.
  void awaitIdle();

  [[nodiscard]] std::int64_t clock() const { return clock_; }
  /// How many steps the last answer lacks of the trainer that is furthest behind in it.
  [[nodiscard]] std::int64_t staleness() const {
    return std::max<std::int64_t>(clock_ - floor_, 0);
  }
  /// The last answer, or null if it has been taken already.
  [[nodiscard]] const Message *takeNews() {
    return std::exchange(hasNews_, false) ? &news_ : nullptr;
  }

 private:
  struct Queued {
    std::string tag;
    std::vector<std::vector<std::byte>> parts;
    protocol::Stamp stamp;
  };

  [[nodiscard]] bool hasRoom() const;
  void enqueue(std::string_view tag, std::span<const Part> parts, protocol::Stamp stamp);
  /// Sends `outgoing_`.
  void transmit(std::string_view tag, const protocol::Stamp &stamp);
  /// Takes one answer, and sends what that makes room for. Returns false if none has come.
  bool collect(bool wait);

  Cluster &cluster_;
  int server_;
  const plan::Async &settings_;
  bool fixedOrder_;
  std::deque<Queued> queue_;
  std::vector<std::span<const std::byte>> outgoing_;
  std::int64_t queuedSteps_ = 0;
  std::int64_t travelling_ = 0;
  std::int64_t clock_ = 0;
  std::int64_t floor_ = 0;
  Message news_;
  bool hasNews_ = false;
};

}  // namespace fleet::runtime
