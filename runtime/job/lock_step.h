#pragma once

#include "runtime/job/pace.h"
#include "runtime/server/communicator.h"

namespace fleet::runtime {

/// The pace of a synchronous job. Before each step, the trainers tell each other how many samples
/// they have, and the first trainer tells the servers. A trainer that waits for the others takes
/// their steps with them, without samples.
class LockStep final : public Pace {
 public:
  LockStep(JobMembership &membership, JobVariables &variables)
      : Pace(membership, variables, /*sharesEdits=*/!membership.isAlone()) {}

  [[nodiscard]] bool isInterrupted() const override;
  [[nodiscard]] bool isSaveDue() const override { return status_.isSaveDue(); }
  [[nodiscard]] std::int64_t collectiveBytes() const override;

  void start(Executable &startup, const plan::AsyncFunctions &async) override;
  std::int64_t step(Replicas &main, std::span<const Tensor *const> feeds,
                    std::int64_t batch) override;
  void stepConcurrently(Replicas &main, std::span<const Tensor *const> feeds,
                        std::int64_t batch) override;
  void takeClosingStep(const MainFunction &main) override;
  void meet(const MainFunction &main, const StepListener &afterStep) override;
  void drain(const MainFunction &main) override;
  void closeLinks() override;
  void disconnect() override;

 private:
  /// Returns false if there is no step to take.
  bool agreeOnStep(Intent intent, std::int64_t batch = 0);
  /// Takes a step that the trainers have agreed on, and for which this trainer has no data.
  void stepWithoutData(const MainFunction &main);
  void runStep(Replicas &main, std::span<const Tensor *const> feeds);
  void requireCommonDevices(const Replicas &main);
  /// Moves the number of samples of each replica of a mesh to the front of the exchanged numbers,
  /// and zeroes the rest. Throws unless the trainers of each replica have the same samples.
  void keepBatchOfEachReplica(std::span<const Tensor *const> feeds);
  [[nodiscard]] bool hasLinks() const { return !links_.empty() && links_.front(); }

  std::unique_ptr<Communicator> communicator_;  ///< Null without servers.
  DeviceLinks links_;
  int devices_ = 0;  ///< Of each trainer, once the trainers have agreed on the number.
  bool onGpu_ = false;
};

}  // namespace fleet::runtime
