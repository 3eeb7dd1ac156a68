#include "runtime/executor/launcher.h"

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>

namespace fleet::runtime {
namespace {

std::atomic<bool> hasHadSigterm = false;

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
  hasHadSigterm = false;
  struct sigaction action{};
  action.sa_handler = [](int) { hasHadSigterm = true; };
  action.sa_flags = SA_RESTART | SA_ONSTACK;  // See SignalStack in runtime/cpu/threads.cpp.
  sigaction(SIGTERM, &action, &before_);
}

SavesOnSigterm::~SavesOnSigterm() { sigaction(SIGTERM, &before_, nullptr); }

const std::atomic<bool> &SavesOnSigterm::flag() { return hasHadSigterm; }

}  // namespace fleet::runtime
