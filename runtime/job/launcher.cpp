#include "runtime/job/launcher.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "runtime/base/progress.h"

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

Note::Note(std::string_view topic) {
  const char *prefix = std::getenv("FLEET_NOTES");
  if (prefix == nullptr || *prefix == '\0') return;
  file_ = fmt::format("{}.{}", prefix, topic);
  std::ofstream(file_).close();
}

Note::~Note() {
  if (!file_.empty()) std::remove(file_.c_str());
}

SavesOnSigterm::SavesOnSigterm() {
  // fleetrun waits for a process for as long as its note keeps changing.
  startStopWatchdog([file = note_.file()] { utimensat(AT_FDCWD, file.c_str(), nullptr, 0); });
  savingProcess = getpid();
  struct sigaction action{};
  action.sa_handler = onSigterm;
  action.sa_flags = SA_RESTART | SA_ONSTACK;  // See SignalStack in runtime/cpu/threads.cpp.
  sigaction(SIGTERM, &action, &before_);
}

SavesOnSigterm::~SavesOnSigterm() { sigaction(SIGTERM, &before_, nullptr); }

const std::atomic<bool> &SavesOnSigterm::flag() { return processProgress.isStopping; }

}  // namespace fleet::runtime
