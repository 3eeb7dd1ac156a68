#include "runtime/distributed/cluster/watchdog.h"

#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "fleet/error.h"
#include "runtime/base/progress.h"
#include "runtime/distributed/roles/environment_variable.h"
#include "runtime/distributed/roles/say.h"
#include "runtime/distributed/roles/settings.h"
#include "runtime/distributed/roles/timeout.h"

namespace fleet::runtime {
namespace {

/// How long a process of a failed job has to notice that by itself.
constexpr std::chrono::seconds kFailureGrace{1};

/// How long a process that is being ended has to print why.
constexpr std::chrono::seconds kPrintPatience{2};

/// How long another process counts as saving after its last report of a save.
constexpr std::chrono::seconds kSaveReportTime{1};

/// Measures, in ticks, how long a counter has kept its value.
class StallTimer {
 public:
  explicit StallTimer(const std::atomic<std::uint64_t> &counter) : counter_(counter) {}

  std::chrono::milliseconds tick() {
    const std::uint64_t now = counter_;
    return time_ = std::exchange(seen_, now) == now ? time_ + kTick : std::chrono::milliseconds(0);
  }

 private:
  const std::atomic<std::uint64_t> &counter_;
  std::uint64_t seen_ = 0;
  std::chrono::milliseconds time_{0};
};

/// Sleeps for one tick. Returns false if the thread is to stop.
bool awaitTick(const std::stop_token &stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, kTick, [] { return false; });
  return !stop.stop_requested();
}

void watchAlone(const std::stop_token &stop, std::chrono::milliseconds timeout) {
  for (StallTimer work(processProgress.events); awaitTick(stop);) {
    const auto limit = timeout * (processProgress.hasStepped ? 1 : kStartUpTimeouts);
    if (work.tick() < limit) continue;
    endProcess(EXIT_FAILURE, fmt::format("error: trainer 0 is stuck: it has made no progress for "
                                         "{}; raise {} if it needs longer",
                                         describeTime(limit), kStepTimeout.variable));
  }
}

void watchMember(const std::stop_token &stop, Cluster &cluster, std::chrono::milliseconds timeout) {
  Timeout grace(kFailureGrace);
  for (StallTimer work(processProgress.events); awaitTick(stop);) {
    if (cluster.isInterrupted()) processProgress.isStopping = true;
    const bool isStill = work.tick() >= timeout;
    try {
      cluster.check();
    } catch (const Error &failure) {
      grace.tick();
      if (isStill && grace.expired())
        endProcess(EXIT_FAILURE, fmt::format("error: {}", failure.what()));
    }
  }
}

[[noreturn]] void watchStop(const std::function<void()> &onTick, Timeout patience,
                            std::chrono::milliseconds stepTimeout) {
  while (!processProgress.isStopping) std::this_thread::sleep_for(kTick);
  StallTimer work(processProgress.events);
  StallTimer reports(processProgress.jobSaveReports);
  for (; !patience.expired(); std::this_thread::sleep_for(kTick)) {
    onTick();
    const bool savesHere = work.tick() < stepTimeout && processProgress.saves > 0;
    const bool jobSaves = reports.tick() < kSaveReportTime && processProgress.jobSaveReports > 0;
    if (!savesHere && !jobSaves) patience.tick();
  }
  endProcess(kStoppedStatus,
             fmt::format("exiting, because the program has gone on for {} after SIGTERM; raise {} "
                         "if it needs longer to reach a save",
                         patience.str(), kStopTimeout.variable));
}

}  // namespace

void endProcess(int status, std::string message) {
  // A full pipe, or a stuck thread that holds a stream's lock, must not keep the process alive.
  std::thread([status, message = std::move(message)] {
    say("{}", message);
    std::fflush(stdout);
    std::_Exit(status);
  }).detach();
  std::this_thread::sleep_for(kPrintPatience);
  std::_Exit(status);
}

StepWatchdog::StepWatchdog() : thread_(watchAlone, kStepTimeout.read(processEnvironment())) {}

StepWatchdog::StepWatchdog(Cluster &cluster, std::chrono::milliseconds timeout)
    : thread_(watchMember, std::ref(cluster), timeout) {}

std::unique_ptr<StepWatchdog> StepWatchdog::forLoneProgram() {
  if (!EnvironmentVariable(processEnvironment(), kStepTimeout.variable)) return nullptr;
  return std::make_unique<StepWatchdog>();
}

void startStopWatchdog(std::function<void()> onTick) {
  const Environment environment = processEnvironment();
  const Timeout patience(kStopTimeout.read(environment));
  const std::chrono::milliseconds stepTimeout = kStepTimeout.read(environment);
  static std::atomic<bool> hasStarted = false;
  if (!hasStarted.exchange(true))
    std::thread(watchStop, std::move(onTick), patience, stepTimeout).detach();
}

}  // namespace fleet::runtime
