#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <map>

namespace fleet::launch {

/// Keeps a launcher of part of a job from waiting for ever on a suspended process.
///
/// The job gives such a process up after the silence timeout, but its launcher hears nothing of
/// that. So the process is then resumed, to learn the job's fate and exit by itself. If it stays
/// suspended, as one does that reads from the terminal, it is killed.
class SuspensionWatch {
 public:
  explicit SuspensionWatch(std::chrono::milliseconds silenceTimeout);

  /// Call this method often. It scans the descendants ten times in a silence timeout.
  void poll();

 private:
  struct Suspension {
    std::int64_t ticks = 0;  ///< The process's processor time.
    int scans = 0;  ///< How many scans in a row have found the process suspended with that time.
  };

  std::chrono::milliseconds interval_;
  std::chrono::steady_clock::time_point lastScan_ = std::chrono::steady_clock::now();
  std::map<pid_t, Suspension> suspensions_;
};

}  // namespace fleet::launch
