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

/// The exit status after SIGTERM, which looks as if the signal had ended the process.
constexpr int kStoppedStatus = 128 + SIGTERM;

/// Prints `message` and exits, whatever the other threads are doing. No exit handler runs.
[[noreturn]] void endProcess(int status, std::string message);

/// While this object lives, a process that makes no progress for the step timeout is ended with
/// status 1.
class StepWatchdog {
 public:
  /// Watches a process that is not part of a larger job.
  StepWatchdog();
  /// Watches a member of a job. The control service decides who is stuck, so the watchdog acts only
  /// once the job has failed. It also starts the stop timeout when another process has had SIGTERM.
  StepWatchdog(Cluster &cluster, std::chrono::milliseconds timeout);

  /// Returns a watchdog only if FLEET_STEP_TIMEOUT is set, since a program that runs alone may be
  /// interactive.
  [[nodiscard]] static std::unique_ptr<StepWatchdog> forLoneProgram();

 private:
  std::jthread thread_;
};

/// Starts a thread that ends the process with kStoppedStatus once `Progress::isStopping` has been
/// set for the stop timeout, not counting saves. While the flag is set, `onTick` runs five times a
/// second. Only the first call has an effect.
void startStopWatchdog(std::function<void()> onTick);

}  // namespace fleet::runtime
