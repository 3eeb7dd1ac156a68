#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "runtime/distributed/timeout.h"
#include "runtime/distributed/wire.pb.h"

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
    awaited_.reset();
    if (heartbeat.has_awaited()) awaited_ = heartbeat.awaited().substr(0, kMaxSize);
  }

  /// Notes progress that the process itself does not see.
  void stir() { still_ = reported_ = {}; }

  [[nodiscard]] const std::optional<std::string> &awaited() const { return awaited_; }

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
  std::chrono::milliseconds still_{0};
  std::chrono::milliseconds reported_{0};
};

}  // namespace fleet::runtime
