#pragma once

#include <atomic>
#include <functional>
#include <vector>

namespace fleet::runtime {

/// Hands the parts of many kernels to OpenMP's threads within one parallel region.
///
/// A region for each kernel would end in a barrier, and on a busy machine each barrier waits for a
/// thread that has lost its core. Here the leader runs any part that its owner has not begun.
class ThreadTeam {
 public:
  explicit ThreadTeam(int threads) : seats_(threads) {}

  /// Runs `work`, which must not throw, while the other threads stand by for its calls of share().
  void lead(const std::function<void()> &work);

  /// Runs parts 0 to `parts` - 1, at most one for each thread, and returns when all are done.
  void share(std::size_t parts, const std::function<void(std::size_t)> &run);

 private:
  enum class State : std::uint8_t { Idle, Offered, Taken, Dismissed };

  /// Each has a cache line to itself.
  struct alignas(64) Seat {
    std::atomic<State> state = State::Idle;
    const std::function<void(std::size_t)> *run = nullptr;
  };

  void standBy(std::size_t part);
  void runIfOffered(std::size_t part);

  std::vector<Seat> seats_;
};

}  // namespace fleet::runtime
