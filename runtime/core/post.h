#pragma once

#include <functional>

#include "runtime/distributed/cluster/cluster.h"
#include "runtime/plan/plan.pb.h"

namespace fleet::runtime {

class RowStore;

/// What a message holds for one operand, and how two of those become one.
struct Part {
  enum class Merge : std::uint8_t { Sum, Join, KeepFirst };

  std::span<const std::byte> bytes;
  Merge merge = Merge::Sum;
};

/// Carries the messages of a plan between a trainer and the servers, in the way of the job's mode.
class Post {
 public:
  virtual ~Post() = default;

  [[nodiscard]] virtual const plan::Job &job() const = 0;

  /// `samples` are those that the message stands for.
  virtual void send(int peer, std::string_view tag, std::span<const Part> parts,
                    std::int64_t samples) = 0;
  /// Hands `take` the message of each peer that has one for this step, in rank order.
  virtual void receive(const plan::Exchange &from,
                       const std::function<void(int peer, Message &)> &take) = 0;

  /// A trainer's handle on a table that is on the servers.
  [[nodiscard]] virtual std::shared_ptr<RowStore> openTable(const plan::MakeTable &spec) = 0;
};

}  // namespace fleet::runtime
