#pragma once

#include <fstream>

#include "fleet/run_options.h"
#include "fleet/summary_writer.h"
#include "runtime/job/trainer_session.h"
#include "runtime/train/evaluator.h"
#include "runtime/train/progress.h"

namespace fleet::training {

/// Adds up the losses and the times of a loop. The first trainer also tells them: on standard
/// output, in the file of metrics, and to TensorBoard.
class Report {
 public:
  /// What a summary says beside the steps.
  struct Extras {
    std::int64_t collectiveBytes = 0;
    /// Set if the steps were those of one trainer among others that did not wait for it.
    std::optional<runtime::AsyncTotals> totals;
    std::int64_t badLines = 0;
  };

  /// Throws if the file of metrics cannot be written.
  Report(const LoopOptions &options, bool isFirstTrainer);

  /// Training goes on from step `done`, after so many samples. At the first call, the file of
  /// metrics keeps its lines up to that step.
  void begin(std::int64_t done, std::int64_t samples, std::int64_t untimedSteps);
  /// Says that training has been restored at this step.
  void resumeAt(std::int64_t step) { step_ = step; }
  /// Says at which step the run will end, if that is known.
  void expect(std::optional<std::int64_t> last) { progress_.begin(step_, last); }

  /// The next step's time counts from now, and not from the step before.
  void restartClock() { begin_ = Clock::now(); }
  void addStep(std::int64_t step, float loss, std::int64_t samples);
  /// Ends an epoch, counted from 1, or as much of it as was run.
  void endEpoch(std::int64_t epoch, const std::optional<TestResult> &test);
  /// Reports a test that does not end an epoch.
  void addTest(const TestResult &test, bool prints = true);
  void say(std::string_view line);
  /// Writes the summary of the steps since begin().
  RunResult finish(const Extras &extras);
  void clearBar() { progress_.clear(); }

 private:
  /// The steps since begin().
  struct Tally {
    std::int64_t samplesBefore = 0;
    std::int64_t untimedSteps = 0;  ///< Counts down.
    std::int64_t samples = 0;
    std::optional<double> firstStepSeconds;
    std::vector<float> seconds;  ///< Of each step that counts toward the timings.
    std::int64_t timedSamples = 0;
    double epochLoss = 0;
    std::int64_t epochSamples = 0;
    std::optional<double> lastEpochLoss;
    std::optional<TestResult> test;
  };

  void open();
  void write(const std::string &line);
  void plot(const TestResult &test);

  std::string metricsFile_, eventsFolder_;
  Progress progress_;
  std::ofstream metrics_;
  std::optional<SummaryWriter> events_;
  bool isOpen_ = false;
  Clock::time_point begin_;  ///< Of the time that counts toward the next step.
  std::int64_t step_ = 0;
  Tally tally_;
};

}  // namespace fleet::training
