#pragma once

#include "fleet/trained_images.h"
#include "runtime/checkpoint/checkpoints.h"
#include "runtime/job/loss_watch.h"
#include "runtime/job/whole_model.h"
#include "tools/training/report.h"

namespace fleet::training {

/// A trainer's run of a plan, from opening its data to leaving the job.
class Trainer {
 public:
  Trainer(plan::Plan &plan, const RoleMaker &role, const RunFlags &flags,
          runtime::TrainerSession &session, int threads);

  /// Returns false if it has saved and stopped early, on SIGTERM.
  [[nodiscard]] bool run();

 private:
  using Next = checkpoint::Checkpoints::Next;

  /// With the vocabulary in `saved_`, if there is one.
  void openData();
  void start();
  void restore();
  /// Reads the data with the ids that the restored weights were trained with.
  void keepIds(checkpoint::ModelFiles files, bool resumes);
  /// Gives the checkpoints the files that say what their weights mean.
  void describeModel();
  /// Tells a schedule that lasts as long as the run how long that is.
  void setDecaySteps();
  [[nodiscard]] std::int64_t stepLimit() const {
    return run_.has_iterations() ? run_.iterations() : run_.pass_num() * batches_->perPass();
  }
  void resumeFrom(const checkpoint::Position &saved);
  void step();
  /// The batch for the coming step.
  [[nodiscard]] Feeds nextBatch();
  /// Waits for the last loss.
  void flush();
  runtime::WholeModel joinModel(bool keep, Scope whole);
  /// Brings the first trainer's `model_` up to date. All call it.
  void refreshModel();
  const TestResult &test();
  void endPass();
  [[nodiscard]] Next saveIfDue();
  [[nodiscard]] Next save(bool isDone);
  void end();
  void showProfile(std::span<const profile::Recording> processes);
  [[nodiscard]] profile::Track *track() const {
    return profile::Profiler::trackOf(profiler_.get());
  }
  void say(std::string_view line);

  plan::Plan &plan_;
  plan::Run &run_;
  const RoleMaker &role_;
  const RunFlags &flags_;
  runtime::TrainerSession &session_;
  int threads_;
  Scope scope_;
  Scope model_;  ///< The one to test and save: `scope_`, unless the trainers divide that.
  std::shared_ptr<runtime::Devices> devices_;
  runtime::Replicas main_;
  runtime::MainFunction idle_ = [this]() -> runtime::Replicas & { return main_; };
  std::unique_ptr<profile::Profiler> profiler_;
  std::optional<ScratchFolder> saved_;
  std::optional<Data> source_;
  std::shared_ptr<const Dataset> data_;
  TrainedImages trainedImages_;
  std::optional<Batches> batches_;
  std::optional<Tester> tester_;
  std::optional<Report> report_;
  std::optional<checkpoint::Checkpoints> checkpoints_;
  runtime::LossWatch losses_;
  checkpoint::Position at_;
  std::int64_t lastStep_ = 0;
  std::int64_t bytesAtStart_ = 0;
  std::pair<std::int64_t, TestResult> tested_ = {-1, {}};
};

}  // namespace fleet::training
