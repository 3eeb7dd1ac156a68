#pragma once

#include "runtime/core/executable.h"
#include "runtime/cpu/nan_check.h"
#include "runtime/cpu/thread_team.h"
#include "runtime/kernels/kernel.h"

namespace fleet::runtime {

class CpuExecutable final : public Executable {
 public:
  /// Throws if this processor cannot run the function's kernels.
  CpuExecutable(plan::Function function, Scope scope, int threads);

  void load(std::span<const Tensor *const> feeds, const Sizes &samples,
            std::int64_t firstSample) override;
  /// Runs the loaded step up to its first communication.
  void runAlone();
  /// Lets the rest of the loaded step see variables that have since been given other memory.
  void refresh();
  /// Runs what is left of the loaded step.
  void run(const Peers &peers) override;

  [[nodiscard]] Tensor fetch(int index) override;
  [[nodiscard]] Workspace workspace() const override {
    return {arena_.bytes().size(), scratch_.size()};
  }

 private:
  struct Binding : Placement {
    std::vector<Action> alone;  ///< Up to the first communication.
    std::vector<Action> rest;
  };

  /// A variable in the scope, and the memory that the bindings know it by.
  struct Attachment {
    const Tensor *variable = nullptr;
    Tensor bound;
  };

  void attachVariables() override;
  Binding bind(const Sizes &sizes);
  std::vector<Action> bindSteps(Steps::const_iterator first, Steps::const_iterator last,
                                const Placement &placement);
  Action bindStep(const Placed &placed);
  Action bindAction(const BoundStep &bound, const Placement &placement);

  int threads_;
  bool lendsThreads_ = false;  ///< To oneDNN, in some step.
  ThreadTeam team_;
  KernelLoader loader_;
  std::vector<KernelFunction> kernels_;
  std::vector<Attachment> attachments_;  ///< By buffer.
  Tensor arena_;
  Scratch scratch_;
  std::vector<Binding> bindings_;  ///< The loaded one is last.
  bool ranAlone_ = false;
  std::optional<NanCheck> nanCheck_;
};

}  // namespace fleet::runtime
