#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <vector>

namespace fleet::runtime {

/// Hands the parts of many steps to OpenMP's threads within one parallel region.
///
/// A region for each step would end in a barrier, where libgomp spins for milliseconds without
/// giving up its core. On a busy machine, that is the core which the missing thread needs. Here the
/// leader runs any part that its owner has not begun, and a thread that waits soon yields.
class ThreadTeam {
 public:
  /// Must not throw.
  using Part = absl::FunctionRef<void(std::int64_t part)>;

  explicit ThreadTeam(int threads) : slots_(threads) {}

  [[nodiscard]] std::int64_t size() const { return std::ssize(slots_); }

  /// Runs `work` while the other threads stand by for its calls of share(). There, oneDNN uses only
  /// the thread that calls it.
  void lead(absl::FunctionRef<void()> work);

  /// Runs parts 0 to `parts` - 1, at most one for each thread, and returns when all are done.
  void share(std::int64_t parts, Part run);

 private:
  enum class State : std::uint8_t { Idle, Offered, Taken, Dismissed };

  /// Where the leader offers a part to one thread. Each slot has a cache line to itself.
  struct alignas(64) Slot {
    std::atomic<State> state = State::Idle;
    const Part *run = nullptr;
  };

  void standBy(std::int64_t part);
  void runIfOffered(std::int64_t part);

  std::vector<Slot> slots_;
  bool isLeading_ = false;
};

}  // namespace fleet::runtime
