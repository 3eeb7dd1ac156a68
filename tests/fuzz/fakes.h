#pragma once

// What the fuzzers of checkpoints, plans and servers share.

#include <deque>

#include "runtime/base/fail.h"
#include "runtime/distributed/cluster/cluster.h"
#include "runtime/distributed/cluster/message.h"
#include "tests/fuzz/messages.h"

namespace fleet::fuzz {

/// The only process of its kind. Its peers have sent what is in `inbox`, and have finished.
class FakeCluster final : public runtime::Cluster, private runtime::Group {
 public:
  using Message = runtime::Message;

  Group &group() override { return *this; }

  void send(int peer, const runtime::MessageView &message) override {
    require(peer >= 0 && peer < std::ssize(inbox), "a message is for a peer");
    // The copy lets the sanitizer see a part that is out of bounds.
    for (const auto part : message.parts) sent_.assign(part.begin(), part.end());
  }

  std::optional<int> poll(const runtime::Wanted &wanted, Message &message) override {
    for (std::size_t tried = 0; tried < inbox.size(); ++tried) {
      turn_ = (turn_ + 1) % static_cast<int>(inbox.size());
      std::deque<Message> &queue = inbox[turn_];
      if (queue.empty() || !wanted(turn_, 0, queue.front())) continue;
      message = std::move(queue.front());
      queue.pop_front();
      return turn_;
    }
    return std::nullopt;
  }

  std::optional<int> await(const runtime::Wanted &wanted, std::optional<int> needed,
                           Message &message) override {
    const std::optional<int> peer = poll(wanted, message);
    if (!peer && needed) fail("peer {} has finished", *needed);
    return peer;
  }

  std::vector<runtime::Share> share(std::string_view /*topic*/, runtime::Audience /*audience*/,
                                    std::string value, bool /*inBackground*/) override {
    return {{{}, std::move(value)}};
  }

  void openRing(unsigned /*number*/, std::vector<int> /*ranks*/) override {}
  runtime::Ring *ring(unsigned /*number*/) override { return nullptr; }
  [[nodiscard]] std::int64_t collectiveBytes() const override { return 0; }
  void tolerateLoss(bool /*isAllowed*/) override {}
  void retire() override {}
  bool isInterrupted() override { return false; }
  void check() override {}
  void finish() override {}
  void abort(std::string_view /*reason*/) noexcept override {}

  std::vector<std::deque<Message>> inbox;  ///< By peer.

 private:
  [[nodiscard]] int rank() const override { return 0; }
  [[nodiscard]] int size() const override { return 1; }
  [[nodiscard]] runtime::Transport transport() const override { return runtime::Transport::None; }
  [[nodiscard]] std::int64_t bytesSent() const override { return 0; }
  void allReduce(std::span<float> /*values*/, runtime::Reduction /*reduction*/) override {}
  void broadcast(std::span<std::byte> /*bytes*/) override {}
  void allGather(std::span<const std::byte> mine, std::span<const std::size_t> /*sizes*/,
                 std::span<std::byte> all) override {
    std::ranges::copy(mine, all.begin());
  }

  int turn_ = -1;
  std::vector<std::byte> sent_;
};

}  // namespace fleet::fuzz
