#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/base/fail.h"
#include "runtime/base/progress.h"
#include "runtime/distributed/roles/peer_error.h"

namespace fleet::runtime {

/// Numbers the steps of a process, for its errors and its heartbeats. Threads may share a counter.
class StepCounter {
 public:
  [[nodiscard]] std::int64_t count() const { return count_; }
  void resumeAt(std::int64_t count) { count_ = count; }

  /// Runs `work` as the next step, and puts the step's number before the message of an Error.
  void run(const auto &work) {
    const std::int64_t number = ++count_;
    noteStep();
    processProgress.halfSteps.store((2 * number) - 1, std::memory_order_relaxed);
    try {
      work();
    } catch (const PeerError &) {
      throw;
    } catch (const Error &error) {
      fail("step {}: {}", number, error.what());
    }
    processProgress.halfSteps.store(2 * number, std::memory_order_relaxed);
  }

 private:
  std::atomic<std::int64_t> count_ = 0;
};

}  // namespace fleet::runtime
