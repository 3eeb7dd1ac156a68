#pragma once

#include "runtime/core/executable.h"
#include "tools/training/batches.h"
#include "tools/training/data.h"

namespace fleet::training {

/// Each measure's name and value. Neighbours of one name add up, as the means of a loss do. The
/// loss comes first. Samples without labels have none.
using TestResult = std::vector<std::pair<std::string, double>>;

/// Runs the forward pass over a whole test set, in this process alone.
class Tester {
 public:
  /// Each run replaces the file of `predictions`, if there is one.
  Tester(const plan::Plan &plan, std::unique_ptr<runtime::Executable> forward, Data &data,
         std::string predictions);

  [[nodiscard]] TestResult run();

 private:
  void predict(std::string &lines) const;

  const plan::Plan &plan_;
  std::unique_ptr<runtime::Executable> forward_;
  std::shared_ptr<const Dataset> samples_;
  Batches batches_;
  bool isLabelled_;
  std::shared_ptr<const Tokenizer> tokenizer_;
  std::string predictions_;
};

}  // namespace fleet::training
