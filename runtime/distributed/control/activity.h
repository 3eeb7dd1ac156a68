#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "runtime/distributed/connections/wire.pb.h"
#include "runtime/distributed/roles/timeout.h"

namespace fleet::runtime {

/// What a process's heartbeats say that it is doing. Time passes with each of them, so that a
/// process that has fallen silent is taken neither for slow nor for stuck.
class Activity {
 public:
  void note(const wire::Heartbeat &heartbeat) {
    constexpr std::size_t kMaxSize = 200;
    if (heartbeat.progress() != progress_ || heartbeat.has_awaited() != awaited_.has_value())
      stir();
    still_ += kTick;
    progress_ = heartbeat.progress();
    halfSteps_ = heartbeat.half_steps();
    saves_ = heartbeat.saves();
    awaited_.reset();
    if (heartbeat.has_awaited()) awaited_ = heartbeat.awaited().substr(0, kMaxSize);
  }

  /// Notes progress that the process itself does not see, which was made this long `ago`.
  void stir(std::chrono::milliseconds ago = {}) {
    still_ = std::min(still_, ago);
    reported_ = std::min(reported_, ago);
  }

  [[nodiscard]] const std::optional<std::string> &awaited() const { return awaited_; }

  [[nodiscard]] bool saves() const { return saves_; }
  [[nodiscard]] std::int64_t halfSteps() const { return halfSteps_; }

  /// Such as "after step 12".
  [[nodiscard]] std::string describePlace() const {
    if (halfSteps_ <= 0) return "before its first step";
    const std::int64_t begun = halfSteps_ % 2;
    return fmt::format("{} step {}", begun == 1 ? "in" : "after", (halfSteps_ / 2) + begun);
  }

  /// How long it has waited, or not waited, without progress.
  [[nodiscard]] std::chrono::milliseconds still() const { return still_; }

  /// Whether it has been busy for `limit`, and for twice as long as when this last said so.
  [[nodiscard]] bool isDueForReport(std::chrono::milliseconds limit) {
    if (awaited_ || still_ < limit || still_ < 2 * reported_) return false;
    reported_ = still_;
    return true;
  }

 private:
  std::optional<std::string> awaited_;
  std::uint64_t progress_ = 0;
  std::int64_t halfSteps_ = 0;
  bool saves_ = false;
  std::chrono::milliseconds still_{0};
  std::chrono::milliseconds reported_{0};
};

}  // namespace fleet::runtime
