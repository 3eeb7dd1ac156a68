#pragma once

#include <deque>

#include "runtime/core/messenger.h"
#include "runtime/distributed/cluster/cluster.h"

namespace fleet::runtime {

/// The updates that an asynchronous trainer has on their way to one server, and the server's last
/// answer.
///
/// Two messages are in flight at a time. Later gradients wait in a bounded queue, where they may be
/// merged.
class SendQueue {
 public:
  /// In a `fixedOrder`, all answers but the one to the latest message count as having come.
  SendQueue(Cluster &cluster, int server, const plan::Async &settings, bool fixedOrder)
      : cluster_(cluster), server_(server), settings_(settings), fixedOrder_(fixedOrder) {}

  /// Sends the gradients of a step, or queues them. Waits while the queue is full.
  void pushGradients(std::string_view tag, std::span<const MessagePart> parts,
                     std::int64_t samples);
  /// Sends geo's deltas, once the server has applied all that it was given.
  void pushDeltas(std::string_view tag, std::span<const MessagePart> parts);
  /// Sets the clock, after the same wait. The answer has the server's values, as every answer does.
  void setClock(std::int64_t clock);

  /// Takes the answers that have come, and waits for more until a step may begin.
  void awaitTurn();
  /// Waits until the server has applied all that it was given.
  void awaitIdle();

  [[nodiscard]] std::int64_t clock() const { return clock_; }
  /// How many steps the last answer lacks of the trainer that is furthest behind in it.
  [[nodiscard]] std::int64_t staleness() const {
    return std::max<std::int64_t>(clock_ - answer_.header.applied().lowest_clock(), 0);
  }
  /// The last answer, or null if it has been taken already.
  [[nodiscard]] Message *takeAnswer() {
    return std::exchange(hasNewAnswer_, false) ? &answer_ : nullptr;
  }

 private:
  /// As a protocol::Stamp.
  struct Stamp {
    std::int64_t samples = 0, steps = 0, clock = 0;
  };
  struct Queued {
    std::string tag;
    std::vector<std::vector<std::byte>> parts;
    Stamp stamp;
  };

  [[nodiscard]] bool hasRoom() const;
  void enqueue(std::string_view tag, std::span<const MessagePart> parts, Stamp stamp);
  void transmit(MessageView &message, Stamp stamp);
  /// Takes one answer, and sends what the answer makes room for. Returns false if none has come.
  bool collect(bool wait);

  Cluster &cluster_;
  int server_;
  const plan::Async &settings_;
  bool fixedOrder_;
  std::deque<Queued> queue_;
  std::int64_t queuedSteps_ = 0;
  std::int64_t inFlight_ = 0;
  std::int64_t clock_ = 0;
  Message answer_;
  bool hasNewAnswer_ = false;
};

}  // namespace fleet::runtime
