#include "runtime/download/folder_lock.h"

#include <sys/file.h>

#include <array>
#include <climits>
#include <condition_variable>
#include <tuple>

#include "runtime/base/files.h"
#include "runtime/base/progress.h"

namespace fleet::download {
namespace {

constexpr std::chrono::milliseconds kLockPollInterval{50};
constexpr std::chrono::milliseconds kLockReportInterval{200};

/// Keeps two lines in the lock's file: who holds the lock, and a count that rises while the
/// download works.
void reportProgress(const std::stop_token &stop, int file) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), host.size() - 1);
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  while (!stop.stop_requested()) {
    const std::string report =
        fmt::format("process {} on {}\n{}\n", getpid(), host.data(), countAdvances());
    // The download's own writes report a disk that fails.
    std::ignore = pwrite(file, report.data(), report.size(), 0);
    stopped.wait_for(lock, stop, kLockReportInterval, [] { return false; });
  }
}

}  // namespace

FolderLock::FolderLock(const std::filesystem::path &file, const std::filesystem::path &folder,
                       Seconds timeout, const ProgressReporter &progress)
    : file_(file, O_RDWR | O_CREAT) {
  std::optional<std::string> lastReport;
  // Idle time is counted in polls, because a clock would also count the time for which this process
  // was suspended.
  Seconds idle{0};
  while (flock(file_.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) fail("cannot lock {}: {}", file.string(), describe(errno));
    if (!lastReport) progress.say("waiting for another download to " + folder.string());
    const std::string report = readFile(file);
    idle += kLockPollInterval;
    if (std::exchange(lastReport, report) != report) idle = {};
    if (idle > timeout) {
      fail(
          "the download to {} by {} has made no progress for {} s; end that process, or raise "
          "lock_timeout",
          folder.string(), report.empty() ? "another process" : report.substr(0, report.find('\n')),
          timeout.count());
    }
    runtime::noteProgress();  // This wait has its own time limit.
    std::this_thread::sleep_for(kLockPollInterval);
  }
  reporter_ = std::jthread(reportProgress, file_.get());
}

}  // namespace fleet::download
