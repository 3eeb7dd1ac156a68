#pragma once

// Gives the training loop the steps and the tests of a script's program.

#include "frontends/job/job_checkpoints.h"
#include "runtime/train/loop.h"

namespace fleet::frontend {

/// Makes batches for the feeds of a function.
using MakeBatches = std::function<std::unique_ptr<training::Batches>(runtime::Executable &)>;

/// One run of the loop.
struct ScriptRun {
  const Executor &executor;
  std::shared_ptr<Graph> graph;
  bool trains = true;
  /// The main function of each thread, which fetches the loss if it `trains`.
  std::vector<runtime::Replicas *> threads;
  std::optional<int> lossFetch;
  training::Batches &batches;
  MakeBatches testBatches;  ///< Empty for no tests.
  std::function<void(runtime::Replicas &, std::int64_t step)> afterStep;
  /// Whether the run ends by applying an open window of gradient merge.
  bool closesWindow = false;
};

/// What stands behind a TrainingLoop.
class ScriptLoop {
 public:
  explicit ScriptLoop(const LoopOptions &options);

  [[nodiscard]] training::Loop &loop() { return loop_; }

  /// Loads the newest checkpoint or the warm start, unless that has been done. All trainers call
  /// it.
  void restore();
  /// Restores in a process that is alone. A trainer among others throws if that is still to do.
  void requireRestored();

  /// Returns nothing if the run ended before the checkpoint that the loop has resumed from.
  std::optional<RunResult> run(const ScriptRun &run, const FitOptions &options);

 private:
  /// Restores, checks what the data's ids mean, and has later checkpoints record that.
  void prepareCheckpoints(const ScriptRun &run, const FitOptions &options);

  training::Loop loop_;
  std::optional<JobCheckpoints> checkpoints_;
  bool hasRestored_ = false;
  checkpoint::ModelFiles restoredFiles_;  ///< Until a run has compared them with its own.
};

/// Adds the loss to `fetches`, and returns its place there. Empty if the program names none.
[[nodiscard]] std::optional<int> fetchLoss(Graph &graph, std::vector<std::string> &fetches);

}  // namespace fleet::frontend
