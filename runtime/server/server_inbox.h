#pragma once

#include "runtime/core/messenger.h"
#include "runtime/server/request_handler.h"

namespace fleet::runtime {

/// The trainers' messages, as a server's loop and its plan take them. Requests are answered
/// whenever one of those two waits.
class ServerInbox final : public Messenger {
 public:
  /// Says whether the first message of a trainer, which is not a request, is to be taken.
  using IsDue = std::function<bool(const Message &)>;

  ServerInbox(Cluster &cluster, const plan::Job &job, RequestHandler &requests)
      : cluster_(cluster), job_(job), requests_(requests), isHeld_(job.trainers()) {}

  [[nodiscard]] const plan::Job &job() const override { return job_; }
  void send(int peer, std::string_view tag, std::span<const MessagePart> parts,
            std::int64_t samples) override;
  /// Holds each trainer whose message it has taken. After deliver(), takes only that message.
  void receive(const plan::Exchange &from,
               const std::function<void(int peer, Message &)> &take) override;
  [[nodiscard]] std::shared_ptr<RowStore> openTable(const plan::MakeTable &spec) override;

  /// Waits for the next message of `trainer` that is not a request.
  const Message &awaitFrom(int trainer);
  /// Waits for such a message from any trainer that is not held, and returns the trainer. Returns
  /// nothing once all trainers have finished.
  std::optional<int> awaitAny(const IsDue &isDue, Message &message);

  /// Has the plan receive `message` from `trainer`, in place of one message from each trainer.
  void deliver(int trainer, Message &message) { delivered_ = {trainer, &message}; }

  /// A trainer is held while an update of its own is still to be applied. Its requests then wait.
  [[nodiscard]] bool isHeld(int trainer) const { return isHeld_[trainer]; }
  void hold(int trainer) { isHeld_[trainer] = true; }
  void releaseAll() { isHeld_.assign(isHeld_.size(), false); }

 private:
  struct Delivery {
    int trainer;
    Message *message;
  };

  Cluster &cluster_;
  const plan::Job &job_;
  RequestHandler &requests_;
  Message message_;
  std::optional<Delivery> delivered_;
  std::vector<bool> isHeld_;  ///< By trainer.
};

}  // namespace fleet::runtime
