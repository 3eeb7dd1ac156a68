#include "runtime/job/saves_on_sigterm.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/base/progress.h"
#include "runtime/distributed/cluster/watchdog.h"

namespace fleet::runtime {
namespace {

std::atomic<pid_t> savingProcess = 0;

void onSigterm(int /*signal*/) {
  if (getpid() == savingProcess) {
    processProgress.isStopping = true;
    return;
  }
  std::signal(SIGTERM, SIG_DFL);
  std::raise(SIGTERM);
}

}  // namespace

SavesOnSigterm::SavesOnSigterm(const std::string &statusFilePrefix)
    : status_(statusFilePrefix, "saves") {
  // fleetrun waits for a process for as long as its status file keeps changing.
  startStopWatchdog([file = status_.path()] { utimensat(AT_FDCWD, file.c_str(), nullptr, 0); });
  savingProcess = getpid();
  struct sigaction action{};
  action.sa_handler = onSigterm;
  action.sa_flags = SA_RESTART | SA_ONSTACK;  // See SignalStack in runtime/cpu/threads.cpp.
  sigaction(SIGTERM, &action, &before_);
}

SavesOnSigterm::~SavesOnSigterm() { sigaction(SIGTERM, &before_, nullptr); }

const std::atomic<bool> &SavesOnSigterm::flag() { return processProgress.isStopping; }

}  // namespace fleet::runtime
