#pragma once

#include "fleet/trained_images.h"
#include "runtime/job/whole_model.h"
#include "runtime/train/loop.h"
#include "runtime/train/plan_tester.h"

namespace fleet::training {

/// A trainer's run of a plan: it opens the data, runs the startup program and loads weights, gives
/// all that to the loop, and then saves the model and leaves the job.
class PlanTrainer {
 public:
  PlanTrainer(plan::Plan &plan, const RoleMaker &role, const RunOptions &options,
              runtime::TrainerSession &session, int threads);

  [[nodiscard]] RunResult run();

 private:
  /// Opens the data with the vocabulary in `saved_`, if there is one.
  void openData();
  void requireCommonOptions();
  void start();
  void restore();
  /// Reads the data with the ids that the restored weights were trained with.
  void keepIds(checkpoint::ModelFiles files, bool resumes);
  /// Gives the checkpoints the files that say what their weights mean.
  void describeModel();
  /// Tells a schedule that lasts as long as the run how long that is.
  void setDecaySteps(std::int64_t lastStep);
  runtime::WholeModel joinModel(bool keep, Scope whole);
  /// Brings the first trainer's `model_` up to date. All trainers call it.
  void refreshModel();
  [[nodiscard]] std::optional<TestResult> test();
  void saveModel();
  void say(std::string_view line) { loop_.report().say(line); }

  plan::Plan &plan_;
  plan::Run &run_;
  const RoleMaker &role_;
  const RunOptions &options_;
  runtime::TrainerSession &session_;
  int threads_;
  Scope scope_;
  Scope model_;  ///< The scope to test and save: `scope_`, unless the trainers divide that.
  std::shared_ptr<runtime::Devices> devices_;
  runtime::Replicas main_;
  runtime::MainFunction idle_ = [this]() -> runtime::Replicas & { return main_; };
  std::unique_ptr<profile::Profiler> profiler_;
  std::optional<ScratchFolder> saved_;
  std::optional<Data> source_;
  std::shared_ptr<const Dataset> data_;
  TrainedImages trainedImages_;
  std::optional<DataLoader> loader_;
  std::int64_t globalBatch_ = 0;  ///< In samples or tokens.
  std::optional<PlanTester> tester_;
  std::optional<checkpoint::Checkpoints> checkpoints_;
  Loop loop_;
};

}  // namespace fleet::training
