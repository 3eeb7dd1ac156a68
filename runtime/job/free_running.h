#pragma once

#include "runtime/job/pace.h"
#include "runtime/server/async_communicator.h"

namespace fleet::runtime {

/// The pace of an asynchronous job, in which a trainer's steps involve only the servers. The
/// trainers wait for each other only to meet and to stop.
class FreeRunning final : public Pace {
 public:
  FreeRunning(JobMembership &membership, JobVariables &variables)
      : Pace(membership, variables, /*sharesEdits=*/false), mode_(membership.job().async()) {}

  [[nodiscard]] bool allowsHogwild() const override;
  [[nodiscard]] bool prefetches(const Replicas &main) const override;
  [[nodiscard]] bool isInterrupted() const override;
  [[nodiscard]] bool isSaveDue() const override;
  [[nodiscard]] Staleness staleness() const override;
  [[nodiscard]] std::optional<AsyncTotals> totals() const override { return totals_; }

  void start(Executable &startup, const plan::AsyncFunctions &async) override;
  std::int64_t step(Replicas &main, std::span<const Tensor *const> feeds,
                    std::int64_t batch) override;
  void stepConcurrently(Replicas &main, std::span<const Tensor *const> feeds,
                        std::int64_t batch) override;
  void takeClosingStep(const MainFunction &main) override;
  void meet(const MainFunction &main, const StepListener &afterStep) override;
  void drain(const MainFunction &main) override;
  void synchronize() override;
  [[nodiscard]] Scope withServerValues(Scope scope) override;
  void disconnect() override { communicator_.reset(); }

 private:
  void awaitOthers(Intent intent);
  /// Gives the servers the values that the program has set by hand.
  void sendEdits();

  const plan::Async &mode_;
  std::unique_ptr<AsyncCommunicator> communicator_;  ///< From the startup program on.
  std::atomic<std::int64_t> samples_ = 0;
  std::optional<AsyncTotals> totals_;
};

}  // namespace fleet::runtime
