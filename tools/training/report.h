#pragma once

#include <fstream>

#include "fleet/summary_writer.h"
#include "runtime/job/trainer_session.h"
#include "tools/training/progress.h"
#include "tools/training/tester.h"

namespace fleet::training {

/// What the first trainer tells about a run: on standard output, in the file of --metrics, and to
/// TensorBoard.
class Report {
 public:
  /// Throws if that file cannot be written.
  explicit Report(const RunFlags &flags);

  /// Training goes on from step `done`, after so many samples, to step `last`. The file keeps its
  /// lines up to that step.
  void begin(std::int64_t done, std::int64_t samples, std::int64_t last);

  void beginStep();
  /// Reports the step before, and keeps this one until the next or flush(). So a GPU has its next
  /// step while the host waits for a loss. A step's time then runs from the last loss to its own.
  void addStep(std::function<float()> loss, std::int64_t samples);
  void flush();
  /// Ends pass `pass`, counted from 1, or as much of it as was run.
  void endPass(std::int64_t pass, const std::optional<TestResult> &test);
  /// Reports a test in the middle of a pass.
  void addTest(const TestResult &test);
  void say(std::string_view line) { progress_.say(line); }
  /// With `totals`, the steps were those of one trainer among others that did not wait for it.
  void finish(std::int64_t collectiveBytes, const std::optional<runtime::AsyncTotals> &totals,
              std::int64_t badLines);

 private:
  struct Pending {
    std::function<float()> loss;
    std::int64_t samples = 0;
  };

  void write(const std::string &line);
  void plot(const TestResult &test);

  const RunFlags &flags_;
  Progress progress_;
  std::ofstream metrics_;
  std::optional<SummaryWriter> events_;
  std::optional<Pending> pending_;
  Clock::time_point begin_;       ///< Of the time that counts toward the next step to be reported.
  std::int64_t stepsBefore_ = 0;  ///< Those of earlier runs.
  std::int64_t samplesBefore_ = 0;
  std::int64_t steps_ = 0;
  std::int64_t samples_ = 0;
  std::optional<double> firstStepSeconds_;
  std::vector<float> seconds_;  ///< Of each step that counts toward the timings.
  std::int64_t timedSamples_ = 0;
  double passLoss_ = 0;
  std::int64_t passSamples_ = 0;
  std::optional<TestResult> test_;
};

}  // namespace fleet::training
