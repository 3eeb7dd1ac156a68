#include "tools/fleetrun/processes.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <charconv>
#include <chrono>
#include <cstring>
#include <fstream>
#include <set>
#include <sstream>
#include <thread>

#include "runtime/base/fail.h"
#include "tools/fleetrun/system.h"

namespace fleet::launch {
namespace {

constexpr int kCannotRun = 127;
constexpr int kSignalBase = 128;
constexpr std::chrono::milliseconds kKillInterval{5};

std::vector<char *> nullTerminated(std::vector<std::string> &strings) {
  std::vector<char *> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string &string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

struct Status {
  char state = 0;
  pid_t parent = 0;
  std::int64_t ticks = 0;  ///< The processor time used, in clock ticks.
};

/// Reads a process's status from /proc. It is all zeros if the process is gone.
Status statusOf(pid_t pid) {
  // The file reads "pid (name) state parent ...", where the name may hold any character.
  constexpr int kFieldsBeforeTimes = 9;
  std::string stat;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), stat, '\0');
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  Status status;
  fields >> status.state >> status.parent;
  for (int field = 0; field < kFieldsBeforeTimes; ++field) fields >> stat;
  std::int64_t systemTicks = 0;
  fields >> status.ticks >> systemTicks;
  status.ticks += systemTicks;
  return status;
}

/// Every process on the host, keyed by its parent.
std::multimap<pid_t, pid_t> processesByParent() {
  std::multimap<pid_t, pid_t> children;
  for (const auto &entry : std::filesystem::directory_iterator("/proc")) {
    const std::string name = entry.path().filename();
    pid_t pid = 0;
    if (std::from_chars(name.data(), name.data() + name.size(), pid).ec != std::errc()) continue;
    children.emplace(statusOf(pid).parent, pid);
  }
  return children;
}

std::set<pid_t> descendants() {
  std::multimap<pid_t, pid_t> children = processesByParent();
  std::set<pid_t> found;
  std::vector<pid_t> parents = {getpid()};
  while (!parents.empty()) {
    const pid_t parent = parents.back();
    parents.pop_back();
    while (const auto child = children.extract(parent)) {
      found.insert(child.mapped());
      parents.push_back(child.mapped());
    }
  }
  return found;
}

}  // namespace

sigset_t blockSignals() {
  sigset_t awaited;
  sigemptyset(&awaited);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGQUIT}) sigaddset(&awaited, signal);
  // Under nohup, a hang-up is not a request to stop.
  struct sigaction hangUp{};
  sigaction(SIGHUP, nullptr, &hangUp);
  if (hangUp.sa_handler != SIG_IGN) sigaddset(&awaited, SIGHUP);
  // If SIGCHLD were ignored, the children's statuses would be lost.
  std::signal(SIGCHLD, SIG_DFL);

  sigset_t blocked = awaited;
  for (const int signal : {SIGPIPE, SIGTTOU, SIGXFSZ}) sigaddset(&blocked, signal);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
  return awaited;
}

void adoptOrphans() {
  if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) fail("cannot adopt orphans: {}", lastError());
}

pid_t spawn(const std::filesystem::path &program, std::vector<std::string> arguments,
            const Environment &environment, int output, int errors) {
  std::vector<std::string> variables;
  variables.reserve(environment.size());
  for (const auto &[name, value] : environment) {
    variables.push_back(fmt::format("{}={}", name, value));
  }

  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) fail("cannot start a process: {}", lastError());
  if (pid > 0) return pid;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(kCannotRun);
  setpgid(0, 0);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  dup2(errors, STDERR_FILENO);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  execve(program.c_str(), nullTerminated(arguments).data(), nullTerminated(variables).data());
  say(fmt::format("cannot run {}: {}", program.string(), lastError()));
  _exit(kCannotRun);
}

void signalDescendants(int signal) {
  const std::set<pid_t> pids = descendants();
  for (const pid_t pid : pids) {
    // A signal to a whole group also reaches the processes that were forked after the scan.
    const pid_t group = getpgid(pid);
    if (group == pid) {
      kill(-group, signal);
    } else if (!pids.contains(group) || getpgid(group) != group) {
      kill(pid, signal);
    }
  }
}

std::map<pid_t, std::int64_t> suspendedDescendants() {
  std::map<pid_t, std::int64_t> suspended;
  for (const pid_t pid : descendants()) {
    if (const Status status = statusOf(pid); status.state == 'T') suspended[pid] = status.ticks;
  }
  return suspended;
}

void killDescendants() {
  // A process may fork between the scan and the signal, so repeat until no child is left.
  while (true) {
    const pid_t reaped = waitpid(-1, nullptr, WNOHANG);
    if (reaped < 0) return;
    if (reaped > 0) continue;
    signalDescendants(SIGKILL);
    std::this_thread::sleep_for(kKillInterval);
  }
}

std::string signalName(int signal) {
  const char *name = sigabbrev_np(signal);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", signal);
}

std::string describeStatus(int status) {
  return WIFSIGNALED(status) ? fmt::format("was killed by {}", signalName(WTERMSIG(status)))
                             : fmt::format("exited with status {}", WEXITSTATUS(status));
}

int exitCodeOfSignal(int signal) { return kSignalBase + signal; }

int exitCodeOfStatus(int status) {
  return WIFSIGNALED(status) ? exitCodeOfSignal(WTERMSIG(status)) : WEXITSTATUS(status);
}

}  // namespace fleet::launch
