#pragma once

#include "runtime/train/data.h"
#include "runtime/train/evaluator.h"

namespace fleet::training {

/// The test function of a plan, with its data.
class PlanTester {
 public:
  /// Each run replaces the file of `predictions`, if one is named.
  PlanTester(const plan::Plan &plan, std::unique_ptr<runtime::Executable> forward, Data &data,
             std::string predictions);

  /// Samples without labels give no measure.
  [[nodiscard]] TestResult run();

 private:
  const plan::Plan &plan_;
  std::unique_ptr<runtime::Executable> forward_;
  std::shared_ptr<const Dataset> samples_;
  DataLoader loader_;
  bool isLabelled_;
  std::shared_ptr<const Tokenizer> tokenizer_;
  std::string predictions_;
};

}  // namespace fleet::training
