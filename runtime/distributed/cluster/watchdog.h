#pragma once

// Threads that end this process when its own code will not.

#include <chrono>
#include <csignal>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "runtime/distributed/cluster/cluster.h"

namespace fleet::runtime {

/// A process exits with this after SIGTERM, as if the signal had ended it.
constexpr int kStoppedStatus = 128 + SIGTERM;

/// Prints `message` and exits, whatever the other threads are doing. No exit handler runs.
[[noreturn]] void endProcess(int status, std::string message);

/// While it lives, ends the process with status 1 once that has made no progress for the step
/// timeout.
class StepWatchdog {
 public:
  /// For a process that is alone.
  StepWatchdog();
  /// For a member of a job, whose control service decides who is stuck: this acts only once the job
  /// has failed. It also starts the stop timeout when another process has had SIGTERM.
  StepWatchdog(Cluster &cluster, std::chrono::milliseconds timeout);

  /// Null unless FLEET_STEP_TIMEOUT is set, since a program that is alone may be interactive.
  [[nodiscard]] static std::unique_ptr<StepWatchdog> forLoneProgram();

 private:
  std::jthread thread_;
};

/// From now on, ends the process with kStoppedStatus once `Progress::isStopping` has been set for
/// the stop timeout, not counting saves. Until then, `onTick` runs five times a second while it is
/// set. Only the first call has an effect.
void startStopWatchdog(std::function<void()> onTick);

}  // namespace fleet::runtime
