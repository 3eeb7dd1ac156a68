#pragma once

// The variables that both a job's processes and their launchers read. Each function throws an Error
// that names a malformed one.

#include <chrono>
#include <string>

#include "fleet/role_maker.h"

namespace fleet::runtime {

/// A time limit, which its variable gives in seconds.
struct TimeoutSetting {
  static constexpr double kLeastSeconds = 1;  // The shortest timeout lasts five heartbeats.
  static constexpr double kMostSeconds = 1e9;

  const char *variable;
  std::chrono::seconds byDefault;

  [[nodiscard]] std::chrono::milliseconds read(const Environment &environment) const;
};

inline constexpr TimeoutSetting kStartTimeout{"FLEET_START_TIMEOUT", std::chrono::seconds(60)};
inline constexpr TimeoutSetting kSilenceTimeout{"FLEET_SILENCE_TIMEOUT", std::chrono::seconds(30)};
inline constexpr TimeoutSetting kStepTimeout{"FLEET_STEP_TIMEOUT", std::chrono::minutes(30)};
inline constexpr TimeoutSetting kStopTimeout{"FLEET_STOP_TIMEOUT", std::chrono::seconds(30)};

/// A process that has yet to take a step, and that no trainer waits for, may be loading its data by
/// means that Fleet cannot see. It gets this many step timeouts.
inline constexpr int kStartUpTimeouts = 10;

inline constexpr const char *kMaxLostTrainers = "FLEET_MAX_LOST_TRAINERS";
[[nodiscard]] int readMaxLostTrainers(const Environment &environment);

/// Returns FLEET_JOB_TOKEN, or an empty string if it is not set.
[[nodiscard]] std::string readToken(const Environment &environment);

}  // namespace fleet::runtime
