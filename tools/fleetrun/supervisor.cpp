#include "tools/fleetrun/supervisor.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <deque>
#include <fstream>
#include <map>

#include "runtime/base/fail.h"
#include "tools/fleetrun/processes.h"
#include "tools/fleetrun/suspension.h"
#include "tools/fleetrun/tee.h"

namespace fleet::launch {
namespace {

using Clock = std::chrono::steady_clock;
using FileTime = std::filesystem::file_time_type;
using Seconds = std::chrono::duration<double>;

constexpr Seconds kForever = Seconds::max();
/// After one process fails, the others may take this long to exit with their own explanation.
constexpr Seconds kSettleTime{2};
/// The time between SIGTERM and SIGKILL.
constexpr Seconds kTermTime{4};
/// Requests to stop that come this close together count as one, since schedulers signal both of
/// fleetrun's processes.
constexpr Seconds kRepeatTime{0.2};
/// The pause before a restart on several hosts, in which the failed job's other processes exit.
/// They would turn the new ones away.
constexpr Seconds kRestartPause{3};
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
    // Keep only the part of a progress bar that a terminal would show.
    while (line.ends_with('\r')) line.pop_back();
    lines.push_back(fmt::format("\n    {}", line.substr(line.rfind('\r') + 1)));
    if (lines.size() > kTailLines) lines.pop_front();
  }
  return fmt::format("{}", fmt::join(lines, ""));
}

/// How an attempt ended.
struct Outcome {
  int code = 1;
  /// The failure that ended the attempt. It is empty unless a restart could help.
  std::string failure;
};

class Supervisor {
 public:
  Supervisor(const Job &job, const Options &options, const sigset_t &signals, pid_t front)
      : job_(job),
        options_(options),
        signals_(signals),
        front_(front),
        suspensions_(job.silenceTimeout) {}

  [[nodiscard]] Outcome run(int restarts) {
    start(restarts);
    const auto over = [&] { return !failures_.empty() || interrupts_ > 0 || running_.empty(); };
    do {
      waitUntil([&] { return over() || onlyLeftoversRun(); }, kForever);
      waitUntil([&] { return over() || !onlyLeftoversRun(); },
                Seconds(options_.serverGraceSeconds));
    } while (!over() && !onlyLeftoversRun());
    waitUntil([&] { return interrupts_ > 0 || running_.empty(); },
              failures_.empty() ? Seconds(0) : kSettleTime);

    // From here on, the end of a process that still runs is fleetrun's doing, not a failure.
    const Processes stopped = std::exchange(running_, {});
    const int interrupt = interrupt_;
    stop(stopped);
    drainTees();

    if (!failures_.empty()) return reportFailures();
    if (interrupt != 0) {
      say(fmt::format("stopped the job on {}", signalName(interrupt)));
      return {.code = exitCodeOfSignal(interrupt)};
    }
    for (const auto &[pid, process] : stopped) {
      say(fmt::format("stopped {}, which still ran {:g} s after the last {} ended", process->name,
                      options_.serverGraceSeconds, process->server ? "worker" : "server"));
    }
    const Layout &layout = options_.layout;
    const std::size_t servers = layout.whole ? layout.servers.size() : 0;
    if (lost_.size() + servers < job_.processes.size()) return {.code = 0};
    say("every worker on this host was lost");
    return {.code = exitCodeOfStatus(lost_.front().status)};
  }

 private:
  using Processes = std::map<pid_t, const Process *>;

  struct Failure {
    const Process *process;
    int status;

    [[nodiscard]] std::string str() const {
      return fmt::format("{} {}", process->name, describeStatus(status));
    }
  };

  void start(int restarts) {
    for (const Process &process : job_.processes) {
      int output = process.log.get();
      int errors = process.log.get();
      if (process.echoed) {
        output = tees_.emplace_back(process.log.get(), STDOUT_FILENO).input();
        errors = tees_.emplace_back(process.log.get(), STDERR_FILENO).input();
      }
      Environment environment = process.environment;
      environment["FLEET_RESTART_COUNT"] = std::to_string(restarts);
      running_[spawn(job_.program, options_.command, environment, output, errors)] = &process;
    }
    for (Tee &copier : tees_) copier.start();
  }

  /// Whether what still runs is servers without workers, or workers that their servers gave up.
  [[nodiscard]] bool onlyLeftoversRun() const {
    const auto all = [&](auto test) {
      return std::ranges::all_of(running_, test, &Processes::value_type::second);
    };
    return (options_.layout.whole && all(&Process::server)) ||
           (std::ranges::any_of(job_.processes, &Process::server) && all(&Process::dispensable));
  }

  /// Handles signals and the exits of children until `done` holds, or for `limit` at most.
  template <typename Predicate>
  void waitUntil(Predicate done, Seconds limit) {
    const auto begin = Clock::now();
    reap();
    while (!done() && Clock::now() - begin < limit) {
      const int signal = sigtimedwait(&signals_, nullptr, &kPollInterval);
      if (getppid() != front_) {
        killDescendants();
        job_.clearNotes();
        _exit(1);
      }
      if (signal > 0 && signal != SIGCHLD && Clock::now() - interrupted_ > kRepeatTime) {
        interrupted_ = Clock::now();
        if (++interrupts_ == 1) interrupt_ = signal;
      }
      if (!options_.layout.whole) suspensions_.poll();
      reap();
    }
  }

  void reap() {
    int status = 0;
    pid_t pid = 0;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
      const auto child = running_.extract(pid);
      if (!child || status == 0) continue;
      const Failure failure{.process = child.mapped(), .status = status};
      if (failures_.empty() && std::ssize(lost_) < job_.maxLostTrainers &&
          failure.process->dispensable()) {
        say(fmt::format("{}, and the job goes on without it; see {}", failure.str(),
                        failure.process->logPath.string()));
        lost_.push_back(failure);
      } else {
        failures_.push_back(failure);
      }
    }
    childless_ = pid < 0;
  }

  static std::optional<FileTime> newestSaveNote(const Processes &processes) {
    std::optional<FileTime> newest;
    for (const auto &[pid, process] : processes) {
      // The process group outlives a shell around the process that saves. If the group is gone, its
      // note is stale.
      if (kill(-pid, 0) == 0) newest = std::max(newest, process->saveNoteTime());
    }
    return newest;
  }

  void stop(const Processes &processes) {
    if (childless_) return;
    signalDescendants(SIGTERM);
    // A suspended process would not act on SIGTERM.
    signalDescendants(SIGCONT);
    const auto done = [&] { return childless_ || interrupts_ > 1; };
    std::optional<FileTime> noteTime;
    Clock::time_point noteSeen;
    const auto saving = [&] {
      if (done() || !failures_.empty() || (interrupt_ != SIGTERM && interrupt_ != SIGINT))
        return false;
      // A process keeps its own stop timeout, and touches its note to show that it does.
      const std::optional<FileTime> newest = newestSaveNote(processes);
      if (newest > noteTime) {
        noteTime = newest;
        noteSeen = Clock::now();
      }
      return newest && Clock::now() - noteSeen < job_.stopTimeout;
    };
    do {
      if (saving()) say("waiting for the job to save; interrupt again to kill it");
      waitUntil([&] { return !saving(); }, kForever);
      waitUntil(done, kTermTime);
    } while (saving());
    killDescendants();
  }

  /// Waits for a slow reader of the echoed output, but not for long once told to stop.
  void drainTees() {
    const auto drained = [&] { return std::ranges::all_of(tees_, &Tee::drained); };
    waitUntil([&] { return drained() || interrupts_ > 0; }, kForever);
    waitUntil(drained, kSettleTime);
  }

  [[nodiscard]] Outcome reportFailures() {
    const auto hasStopped = [](const Failure &failure) {
      return WIFEXITED(failure.status) && WEXITSTATUS(failure.status) == 128 + SIGTERM;
    };
    if (std::ranges::all_of(failures_, hasStopped)) {
      say(fmt::format("the job has stopped on a SIGTERM: {}", failures_.front().str()));
      return {.code = 128 + SIGTERM};
    }
    // A death by a signal is a cause, where an exit may be only the effect.
    std::ranges::stable_partition(
        failures_, [](const Failure &failure) { return WIFSIGNALED(failure.status); });
    for (std::size_t i = 0; i < failures_.size(); ++i) {
      const std::filesystem::path &log = failures_[i].process->logPath;
      const std::string tail = i < kMaxTails ? tailOf(log) : "";
      say(fmt::format("{}; see {}{}{}", failures_[i].str(), log.string(),
                      tail.empty() ? "" : ", which ends:", tail));
    }
    const bool misused = std::ranges::any_of(failures_, [](const Failure &failure) {
      return exitCodeOfStatus(failure.status) == kUsageError;
    });
    return {.code = exitCodeOfStatus(failures_.front().status),
            .failure = misused || interrupts_ > 0 ? "" : failures_.front().str()};
  }

  const Job &job_;
  const Options &options_;
  sigset_t signals_;
  pid_t front_;

  SuspensionWatch suspensions_;
  std::vector<Tee> tees_;
  Processes running_;
  std::vector<Failure> failures_;
  std::vector<Failure> lost_;  ///< The failures of workers that the job goes on without.
  bool childless_ = false;
  int interrupts_ = 0;
  int interrupt_ = 0;  ///< The first signal that asked fleetrun to stop.
  Clock::time_point interrupted_;
};

/// Writes the outcome's failure to `report`, and exits with its code.
[[noreturn]] void supervise(const Job &job, const Options &options, const sigset_t &signals,
                            pid_t front, int restarts, int report) {
  Outcome outcome;
  try {
    // With a process group and a name of its own, the supervisor is not killed together with the
    // front process.
    setpgid(0, 0);
    prctl(PR_SET_NAME, "fleet-supervise");
    adoptOrphans();
    outcome = Supervisor(job, options, signals, front).run(restarts);
  } catch (const std::exception &error) {
    killDescendants();
    say(error.what());
  }
  writeAll(report, outcome.failure);
  _exit(outcome.code);
}

/// Starts a supervisor, and passes requests to stop on to it until it ends.
Outcome attempt(const Job &job, const Options &options, const sigset_t &signals, int restarts) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) fail("cannot make a pipe: {}", lastError());
  const Descriptor reader(ends[0]), writer(ends[1]);
  const pid_t front = getpid();
  const pid_t supervisor = fork();
  if (supervisor < 0) fail("cannot start a process: {}", lastError());
  if (supervisor == 0) supervise(job, options, signals, front, restarts, writer.get());

  int status = 0;
  bool interrupted = false;
  while (waitpid(supervisor, &status, WNOHANG) == 0) {
    const int signal = sigwaitinfo(&signals, nullptr);
    if (signal <= 0 || signal == SIGCHLD) continue;
    kill(supervisor, signal);
    interrupted = true;
  }
  if (WIFSIGNALED(status)) {
    killDescendants();
    say(fmt::format("the supervisor {}", describeStatus(status)));
  }
  job.clearNotes();
  std::array<char, PIPE_BUF> failure{};
  const ssize_t size = interrupted ? 0 : read(reader.get(), failure.data(), failure.size());
  return {.code = exitCodeOfStatus(status),
          .failure = std::string(failure.data(), std::max<ssize_t>(size, 0))};
}

/// The request to stop that is pending or comes within `limit`, or zero.
int awaitInterrupt(const sigset_t &signals, Seconds limit) {
  sigset_t requests = signals;
  sigdelset(&requests, SIGCHLD);
  const timespec time{.tv_sec = static_cast<time_t>(limit.count())};
  return std::max(sigtimedwait(&requests, nullptr, &time), 0);
}

}  // namespace

int runJob(const Job &job, const Options &options) {
  const sigset_t signals = blockSignals();
  adoptOrphans();
  for (int restarts = 0;;) {
    const auto [code, failure] = attempt(job, options, signals, restarts);
    if (failure.empty() || restarts == options.maxRestarts) return code;
    const std::string message =
        fmt::format("restart {} of {}, because {}", ++restarts, options.maxRestarts, failure);
    say(message);
    const int interrupt =
        awaitInterrupt(signals, options.layout.whole ? Seconds(0) : kRestartPause);
    if (interrupt != 0) {
      say(fmt::format("stopped the job on {}", signalName(interrupt)));
      return exitCodeOfSignal(interrupt);
    }
    for (const Process &process : job.processes) say(message, process.log.get());
  }
}

}  // namespace fleet::launch
