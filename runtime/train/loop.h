#pragma once

// The training loop. The commands, TrainingLoop, the FleetX trainers and train_from_dataset all
// take their steps here.

#include <mutex>

#include "runtime/checkpoint/checkpoints.h"
#include "runtime/train/report.h"

namespace fleet::training {

/// A trainer whose startup program has run, as the loop uses it.
struct Trainer {
  runtime::TrainerSession &session;
  /// For the empty steps that this trainer takes while it waits for others.
  runtime::MainFunction idle;
  /// The main function of each thread. There are several only under Hogwild.
  std::vector<runtime::Replicas *> threads;
  /// Takes a step, and returns the samples of all trainers that took it together.
  std::function<std::int64_t(runtime::Replicas &, Feeds)> step;
  std::optional<int> lossFetch;
  /// All trainers call it, and one that has the test data gives the result.
  std::function<std::optional<TestResult>()> test;
  /// Is called after each step, by one thread at a time.
  std::function<void(runtime::Replicas &, std::int64_t step)> afterStep;
  profile::Profiler *profiler = nullptr;
};

/// Takes steps on batches, and between them tests, saves and reports. It can make several runs, and
/// counts their steps and epochs in one series.
///
/// A run is begin(), run() and finish(). The caller applies pending updates before finish(), so the
/// last checkpoint is one from which a longer run goes on as if it had never ended.
class Loop {
 public:
  struct Length {
    std::int64_t epochs = 1;
    /// The last step, in place of `epochs`, for batches whose number in an epoch is known.
    std::optional<std::int64_t> steps;
  };
  struct ThreadTimes {
    std::int64_t steps = 0;
    Clock::duration reading{}, computing{};
  };

  Loop(LoopOptions options, bool isFirstTrainer);

  [[nodiscard]] const LoopOptions &options() const { return options_; }
  [[nodiscard]] Report &report() { return report_; }
  [[nodiscard]] std::int64_t step() const { return step_; }

  /// The loop saves with these, if its options name a folder.
  void saveWith(checkpoint::Checkpoints &checkpoints) { checkpoints_ = &checkpoints; }
  /// The runs that end before this position take no steps, and the one that has it goes on there.
  void resumeFrom(const checkpoint::Position &saved);

  /// Returns false if the checkpoint is from after this run, which is then over.
  bool begin(Trainer &trainer, Batches &batches, const Length &length,
             std::optional<std::int64_t> untimedSteps = {});
  /// The step at which the run will end, if that is known.
  [[nodiscard]] std::optional<std::int64_t> lastStep() const { return lastStep_; }
  /// Returns false if the job has saved in order to stop, on SIGTERM.
  [[nodiscard]] bool run();
  /// Reports the last epoch, with its test, and the summary.
  RunResult finish(Report::Extras extras = {});

  [[nodiscard]] std::vector<ThreadTimes> threadTimes() const;

 private:
  using Next = checkpoint::Checkpoints::Next;

  struct Thread {
    runtime::Replicas *main;
    bool hasRunOut = false;
    ThreadTimes times;
    /// Where rows are fetched a step ahead: the next batch, and a copy of the present one.
    std::optional<Feeds> ahead;
    std::vector<Tensor> copies;
    std::vector<const Tensor *> copied;
  };
  /// What is true of any of the trainers, between two steps.
  struct Agenda {
    bool saves, hasData, hadData;
  };
  /// A step whose loss has not been read. A GPU gets its next step before the host waits for that.
  struct Unread {
    std::int64_t step, samples;
    std::function<Tensor()> loss;
  };

  /// Goes to the place of a checkpoint, or returns false if that is beyond this run.
  bool seek(const checkpoint::Position &saved);
  void requireCommonOptions() const;
  /// Tells the progress bar where the run ends. An epoch is taken to be as long as the last one.
  void expectEnd();
  [[nodiscard]] bool isDone() const;
  void beginEpoch();

  /// Takes steps on all threads until something is due, or the data run out.
  void takeSteps();
  /// Returns false if there was no batch.
  bool takeStep(int index);
  [[nodiscard]] std::optional<Feeds> nextBatch(int index);
  /// Counts a step, and notes what is due after it. Without `samples`, the step has been left out.
  void countStep(runtime::Replicas &main, std::optional<std::int64_t> samples);
  void readLoss();

  [[nodiscard]] Agenda agreeOnAgenda();
  [[nodiscard]] std::optional<TestResult> test();
  void reportEpoch();
  [[nodiscard]] Next save();
  [[nodiscard]] profile::Track *track() const {
    return profile::Profiler::trackOf(trainer_->profiler);
  }

  LoopOptions options_;
  Report report_;
  checkpoint::Checkpoints *checkpoints_ = nullptr;
  std::optional<checkpoint::Position> resumed_;  ///< Until a run reaches it.

  std::atomic<std::int64_t> step_ = 0;
  std::int64_t samples_ = 0;
  std::int64_t epoch_ = 0;  ///< The epochs that are over.
  std::int64_t batch_ = 0;  ///< The steps since then.

  std::int64_t lastEpochSteps_ = 0;

  // The present run.
  Trainer *trainer_ = nullptr;
  Batches *batches_ = nullptr;
  std::optional<std::int64_t> perEpoch_, lastEpoch_, lastStep_;
  std::vector<Thread> threads_;
  std::int64_t bytesAtStart_ = 0;
  bool isInEpoch_ = false, isEpochUnreported_ = false;
  bool isSaveDue_ = false, isTestDue_ = false;
  std::atomic<bool> pauses_ = false;
  std::mutex mutex_;  ///< Guards the counts while several threads take steps.
  std::optional<Unread> unread_;
  std::optional<std::pair<std::int64_t, std::optional<TestResult>>> tested_;  ///< With its step.
};

}  // namespace fleet::training
