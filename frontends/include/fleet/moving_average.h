#pragma once

#include <map>
#include <optional>
#include <string>

#include "fleet/executor.h"

namespace fleet {

/// The exponential moving average of each trained parameter that is no hash table. The averages
/// belong to the optimizer's state, so they are divided, saved and loaded with it.
class ExponentialMovingAverage {
 public:
  /// With a count t of steps in `thres_steps`, the decay is at most (1 + t) / (10 + t).
  explicit ExponentialMovingAverage(double decay = 0.999, std::optional<Variable> thres_steps = {})
      : decay_(decay), steps_(std::move(thres_steps)) {}

  /// Makes each update of the default main program end by updating the averages. It must follow
  /// `minimize`.
  void update(Where where = Where::current());

  /// Gives each parameter the value of its average. If servers hold the model, or the trainers
  /// divide it, all trainers must call this and restore() between the same two steps.
  void apply(const Executor &executor);
  /// Gives the parameters the values that they had before apply().
  void restore(const Executor &executor);

 private:
  double decay_;
  std::optional<Variable> steps_;
  std::optional<Program> program_;
  std::optional<std::map<std::string, Tensor>> replaced_;
};

}  // namespace fleet
