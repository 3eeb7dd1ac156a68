#pragma once

#include "runtime/core/messenger.h"

namespace fleet::runtime {

/// The Messenger of a function that runs between the steps of an asynchronous job. It never waits
/// for a message: the function receives one that has come already, or its caller does the sending.
class DirectMessenger final : public Messenger {
 public:
  using Send =
      std::function<void(int peer, std::string_view tag, std::span<const MessagePart> parts)>;

  /// For a function that only sends.
  DirectMessenger(const plan::Job &job, Send send) : job_(job), send_(std::move(send)) {}
  /// For a function that only receives `message`.
  DirectMessenger(const plan::Job &job, Message &message) : job_(job), message_(&message) {}

  [[nodiscard]] const plan::Job &job() const override { return job_; }

  void send(int peer, std::string_view tag, std::span<const MessagePart> parts,
            std::int64_t /*samples*/) override {
    if (!send_) fail("a function that takes a server's reply cannot send '{}'", tag);
    send_(peer, tag, parts);
  }

  void receive(const plan::Exchange &from,
               const std::function<void(int peer, Message &)> &take) override {
    if (message_ == nullptr) fail("a function between steps cannot wait for '{}'", from.tag());
    take(from.begin(), *std::exchange(message_, nullptr));
  }

  [[nodiscard]] std::shared_ptr<RowStore> openTable(const plan::MakeTable &spec) override {
    fail("only the startup function can make the table '{}'", spec.name());
  }

 private:
  const plan::Job &job_;
  Send send_;
  Message *message_ = nullptr;
};

}  // namespace fleet::runtime
