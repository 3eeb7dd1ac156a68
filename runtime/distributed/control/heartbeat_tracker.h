#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "runtime/distributed/connections/wire.pb.h"
#include "runtime/distributed/roles/timeout.h"

namespace fleet::runtime {

/// Tracks what a process's heartbeats say that it is doing. Time advances only with each heartbeat,
/// so that a process that has fallen silent is taken neither for slow nor for stuck.
class HeartbeatTracker {
 public:
  void note(const wire::Heartbeat &heartbeat) {
    constexpr std::size_t kMaxSize = 200;
    if (heartbeat.progress() != progress_ || heartbeat.has_awaited() != awaited_.has_value())
      noteProgress();
    stalledFor_ += kTick;
    progress_ = heartbeat.progress();
    halfSteps_ = heartbeat.half_steps();
    saves_ = heartbeat.saves();
    awaited_.reset();
    if (heartbeat.has_awaited()) awaited_ = heartbeat.awaited().substr(0, kMaxSize);
  }

  /// Notes progress that the process's heartbeats do not show, and that was made this long `ago`.
  void noteProgress(std::chrono::milliseconds ago = {}) {
    stalledFor_ = std::min(stalledFor_, ago);
    reported_ = std::min(reported_, ago);
  }

  [[nodiscard]] const std::optional<std::string> &awaited() const { return awaited_; }

  [[nodiscard]] bool saves() const { return saves_; }
  [[nodiscard]] std::int64_t halfSteps() const { return halfSteps_; }

  /// Says how far the process has got, as in "after step 12".
  [[nodiscard]] std::string describePlace() const {
    if (halfSteps_ <= 0) return "before its first step";
    const std::int64_t begun = halfSteps_ % 2;
    return fmt::format("{} step {}", begun == 1 ? "in" : "after", (halfSteps_ / 2) + begun);
  }

  /// How long the process has made no progress, and has neither begun nor ended a wait.
  [[nodiscard]] std::chrono::milliseconds stalledFor() const { return stalledFor_; }

  /// Whether the process has been busy for `limit`, and for twice as long as when this method last
  /// returned true.
  [[nodiscard]] bool isDueForReport(std::chrono::milliseconds limit) {
    if (awaited_ || stalledFor_ < limit || stalledFor_ < 2 * reported_) return false;
    reported_ = stalledFor_;
    return true;
  }

 private:
  std::optional<std::string> awaited_;
  std::uint64_t progress_ = 0;
  std::int64_t halfSteps_ = 0;
  bool saves_ = false;
  std::chrono::milliseconds stalledFor_{0};
  std::chrono::milliseconds reported_{0};
};

}  // namespace fleet::runtime
