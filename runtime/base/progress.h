#pragma once

// Counters that show the watchdog threads that this process is working, so that they do not end it.

#include <atomic>
#include <cstdint>

namespace fleet::runtime {

struct Progress {
  std::atomic<std::uint64_t> events = 0;
  std::atomic<bool> hasStepped = false;
  /// Counts half steps: 2n - 1 during step n of a job, and 2n after it.
  std::atomic<std::int64_t> halfSteps = 0;
  /// Whether this process, or another of its job, has had a SIGTERM that it answers by saving.
  std::atomic<bool> isStopping = false;
  std::atomic<int> saves = 0;      ///< The number of saves under way.
  std::atomic<int> lateSaves = 0;  ///< The number of saves that have begun since SIGTERM.
  /// Rises while some process of the job saves after SIGTERM.
  std::atomic<std::uint64_t> jobSaveReports = 0;
};

inline constinit Progress processProgress;

/// Restarts the step timeout. Work that can last for minutes calls this as it advances.
inline void noteProgress() { processProgress.events.fetch_add(1, std::memory_order_relaxed); }

/// Restarts the step timeout when a program runs on samples, and marks the end of the process's
/// start-up.
inline void noteStep() {
  processProgress.hasStepped.store(true, std::memory_order_relaxed);
  noteProgress();
}

/// Marks a save as under way, which pauses the stop timeout in every process of the job.
class SaveInProgress {
 public:
  SaveInProgress()
      : weight_(processProgress.isStopping && ++processProgress.lateSaves > kMostLateSaves ? 0
                                                                                           : 1) {
    processProgress.saves += weight_;
    noteProgress();
  }
  ~SaveInProgress() {
    processProgress.saves -= weight_;
    noteProgress();
  }
  SaveInProgress(const SaveInProgress &) = delete;
  SaveInProgress &operator=(const SaveInProgress &) = delete;

 private:
  /// Without a limit, a program that ignores SIGTERM and saves after each step would never end.
  static constexpr int kMostLateSaves = 8;

  int weight_;
};

}  // namespace fleet::runtime
