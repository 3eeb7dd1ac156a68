#include "tools/fleetrun/supervisor.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <fstream>
#include <map>

#include "runtime/fail.h"
#include "tools/fleetrun/echo.h"
#include "tools/fleetrun/processes.h"

namespace fleet::launch {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr Seconds kForever = Seconds::max();
/// After one process fails, the others may take this long to exit with their own explanation.
constexpr Seconds kSettleTime{1};
/// The time between SIGTERM and SIGKILL.
constexpr Seconds kTermTime{4};
constexpr timespec kPollInterval{.tv_nsec = 50'000'000};

constexpr std::size_t kMaxTails = 3;
constexpr std::size_t kTailLines = 15;
constexpr std::streamoff kTailBytes = 8192;

/// The last lines of a log, indented.
std::string tailOf(const std::filesystem::path &path) {
  std::ifstream log(path, std::ios::ate);
  const std::streamoff size = log.tellg();
  log.seekg(std::max<std::streamoff>(size - kTailBytes, 0));
  std::deque<std::string> lines;
  for (std::string line; std::getline(log, line);) {
    // Of a progress bar, keep what a terminal would show.
    while (line.ends_with('\r')) line.pop_back();
    lines.push_back(fmt::format("\n    {}", line.substr(line.rfind('\r') + 1)));
    if (lines.size() > kTailLines) lines.pop_front();
  }
  return fmt::format("{}", fmt::join(lines, ""));
}

class Supervisor {
 public:
  Supervisor(const Job &job, const Options &options, const sigset_t &signals, pid_t front)
      : job_(job), options_(options), signals_(signals), front_(front) {}

  [[nodiscard]] int run() {
    start();
    const auto troubled = [&] { return !failures_.empty() || interrupts_ > 0; };
    waitUntil([&] { return troubled() || !anyWorkerRuns(); }, kForever);
    waitUntil([&] { return troubled() || running_.empty(); }, Seconds(options_.serverGraceSeconds));
    waitUntil([&] { return interrupts_ > 0 || running_.empty(); },
              failures_.empty() ? Seconds(0) : kSettleTime);

    // What happens to these from here on is fleetrun's doing, not a failure.
    const std::map<pid_t, const Process *> stopped = std::exchange(running_, {});
    const int interrupt = interrupt_;
    stop();
    drainEchoes();

    if (!failures_.empty()) return reportFailures();
    if (interrupt != 0) {
      say(fmt::format("stopped the job on {}", signalName(interrupt)));
      return exitCodeOfSignal(interrupt);
    }
    for (const auto &[pid, server] : stopped) {
      say(fmt::format("stopped {}, which still ran {:g} s after the last worker ended",
                      server->name, options_.serverGraceSeconds));
    }
    return 0;
  }

 private:
  struct Failure {
    const Process *process;
    int status;
  };

  void start() {
    for (const Process &process : job_.processes) {
      int output = process.log.get();
      int errors = process.log.get();
      if (process.echoed) {
        output = echoes_.emplace_back(process.log.get(), STDOUT_FILENO).input();
        errors = echoes_.emplace_back(process.log.get(), STDERR_FILENO).input();
      }
      running_[spawn(job_.program, options_.command, process.environment, output, errors)] =
          &process;
    }
    for (Echo &echo : echoes_) echo.start();
  }

  [[nodiscard]] bool anyWorkerRuns() const {
    return std::ranges::any_of(running_, [](const auto &entry) { return !entry.second->server; });
  }

  /// Handles signals and exits until `done`, or for `limit`.
  template <typename Predicate>
  void waitUntil(Predicate done, Seconds limit) {
    const auto begin = std::chrono::steady_clock::now();
    reap();
    while (!done() && std::chrono::steady_clock::now() - begin < limit) {
      const int signal = sigtimedwait(&signals_, nullptr, &kPollInterval);
      if (getppid() != front_) {
        killDescendants();
        _exit(1);
      }
      if (signal > 0 && signal != SIGCHLD && ++interrupts_ == 1) interrupt_ = signal;
      reap();
    }
  }

  void reap() {
    int status = 0;
    pid_t pid = 0;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
      const auto child = running_.extract(pid);
      if (child && status != 0) failures_.push_back({.process = child.mapped(), .status = status});
    }
    childless_ = pid < 0;
  }

  void stop() {
    if (childless_) return;
    signalDescendants(SIGTERM);
    // A suspended process would not act on it.
    signalDescendants(SIGCONT);
    waitUntil([&] { return childless_ || interrupts_ > 1; }, kTermTime);
    killDescendants();
  }

  /// Waits for a slow reader of the echoed output, but not for long once told to stop.
  void drainEchoes() {
    const auto drained = [&] { return std::ranges::all_of(echoes_, &Echo::drained); };
    waitUntil([&] { return drained() || interrupts_ > 0; }, kForever);
    waitUntil(drained, kSettleTime);
  }

  [[nodiscard]] int reportFailures() {
    // A death by a signal is a cause, where an exit may be only the effect.
    std::ranges::stable_partition(
        failures_, [](const Failure &failure) { return WIFSIGNALED(failure.status); });
    for (std::size_t i = 0; i < failures_.size(); ++i) {
      const auto &[process, status] = failures_[i];
      const std::string tail = i < kMaxTails ? tailOf(process->logPath) : "";
      say(fmt::format("{} {}; see {}{}{}", process->name, describeStatus(status),
                      process->logPath.string(), tail.empty() ? "" : ", which ends:", tail));
    }
    return exitCodeOfStatus(failures_.front().status);
  }

  const Job &job_;
  const Options &options_;
  sigset_t signals_;
  pid_t front_;

  std::vector<Echo> echoes_;
  std::map<pid_t, const Process *> running_;
  std::vector<Failure> failures_;
  bool childless_ = false;
  int interrupts_ = 0;
  int interrupt_ = 0;  ///< The first signal that asked fleetrun to stop.
};

[[noreturn]] void supervise(const Job &job, const Options &options, const sigset_t &signals,
                            pid_t front) {
  int code = 1;
  try {
    // With a group and a name of its own, it is not killed together with the front process.
    setpgid(0, 0);
    prctl(PR_SET_NAME, "fleet-supervise");
    adoptOrphans();
    code = Supervisor(job, options, signals, front).run();
  } catch (const std::exception &error) {
    killDescendants();
    say(error.what());
  }
  _exit(code);
}

/// Passes requests to stop on to the supervisor, and returns its status when it ends.
int relaySignals(const sigset_t &signals, pid_t supervisor) {
  int status = 0;
  while (waitpid(supervisor, &status, WNOHANG) == 0) {
    const int signal = sigwaitinfo(&signals, nullptr);
    if (signal > 0 && signal != SIGCHLD) kill(supervisor, signal);
  }
  return status;
}

}  // namespace

int runJob(const Job &job, const Options &options) {
  const sigset_t signals = blockSignals();
  adoptOrphans();
  const pid_t front = getpid();
  const pid_t supervisor = fork();
  if (supervisor < 0) fail("cannot start a process: {}", lastError());
  if (supervisor == 0) supervise(job, options, signals, front);

  const int status = relaySignals(signals, supervisor);
  if (WIFSIGNALED(status)) {
    killDescendants();
    say(fmt::format("the supervisor {}", describeStatus(status)));
  }
  return exitCodeOfStatus(status);
}

}  // namespace fleet::launch
