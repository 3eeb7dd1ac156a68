#pragma once

#include <functional>

#include "runtime/distributed/cluster/message.h"
#include "runtime/plan/plan.pb.h"

namespace fleet::runtime {

class RowStore;

/// The bytes of one operand of a `send` step, and how the operands of two messages become one.
struct MessagePart {
  enum class Merge : std::uint8_t { Sum, Join, KeepFirst };

  std::span<const std::byte> bytes;
  Merge merge = Merge::Sum;
};

[[nodiscard]] inline MessageView operandsMessage(std::string_view tag,
                                                 std::span<const MessagePart> parts) {
  MessageView message = operandsMessage(tag);
  message.parts.reserve(parts.size());
  for (const MessagePart &part : parts) message.attach(part.bytes);
  return message;
}

/// Carries the messages of a plan between a trainer and the servers, in the way of the job's mode.
class Messenger {
 public:
  virtual ~Messenger() = default;

  [[nodiscard]] virtual const plan::Job &job() const = 0;

  /// `samples` is the number of samples that the message stands for.
  virtual void send(int peer, std::string_view tag, std::span<const MessagePart> parts,
                    std::int64_t samples) = 0;
  /// Hands `take` the message of each peer that has a message for this step, in rank order.
  virtual void receive(const plan::Exchange &from,
                       const std::function<void(int peer, Message &)> &take) = 0;

  /// A trainer's handle on a table that is on the servers.
  [[nodiscard]] virtual std::shared_ptr<RowStore> openTable(const plan::MakeTable &spec) = 0;
};

}  // namespace fleet::runtime
