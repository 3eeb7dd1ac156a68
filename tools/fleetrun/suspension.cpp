#include "tools/fleetrun/suspension.h"

#include <fmt/format.h>

#include "tools/fleetrun/processes.h"
#include "tools/fleetrun/system.h"

namespace fleet::launch {
namespace {

// Time is counted in scans, so that none passes while the launcher is suspended too.
constexpr int kScansPerTimeout = 10;
/// The job has given the process up well before it is resumed.
constexpr int kScansToResume = 15;
constexpr int kScansToKill = 20;

}  // namespace

SuspensionWatch::SuspensionWatch(std::chrono::milliseconds silenceTimeout)
    : interval_(silenceTimeout / kScansPerTimeout) {}

void SuspensionWatch::poll() {
  const auto now = std::chrono::steady_clock::now();
  if (now - lastScan_ < interval_) return;
  lastScan_ = now;

  std::map<pid_t, Suspension> current;
  for (const auto &[pid, ticks] : suspendedDescendants()) {
    const Suspension &earlier = suspensions_[pid];
    const int scans = earlier.ticks == ticks ? earlier.scans + 1 : 1;
    current[pid] = {ticks, scans};
    if (scans == kScansToResume) {
      say(fmt::format("resuming pid {}, which has been suspended for over FLEET_SILENCE_TIMEOUT",
                      pid));
      kill(pid, SIGCONT);
    } else if (scans == kScansToKill) {
      say(fmt::format("killing pid {}, which stays suspended", pid));
      kill(pid, SIGKILL);
    }
  }
  suspensions_ = std::move(current);
}

}  // namespace fleet::launch
