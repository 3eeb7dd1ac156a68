#pragma once

// The options of a run, by name. The commands' flags and Python's keywords both come from here.

#include <chrono>
#include <vector>

#include "fleet/role_maker.h"
#include "fleet/run_options.h"
#include "runtime/plan/plan.pb.h"

namespace fleet::training {

/// Is shown each option in turn, and may set it.
class OptionVisitor {
 public:
  virtual ~OptionVisitor() = default;

  /// The heading for the options that follow.
  virtual void section(const std::string & /*title*/) {}
  virtual void flag(const std::string &name, bool &value, const std::string &help) = 0;
  virtual void text(const std::string &name, std::string &value, const std::string &help) = 0;
  virtual void choice(const std::string &name, std::string &value, const std::string &help,
                      const std::vector<std::string> &choices) = 0;
  virtual void integer(const std::string &name, std::optional<std::int64_t> &value,
                       std::int64_t least, std::int64_t most, const std::string &help) = 0;
  virtual void number(const std::string &name, std::optional<double> &value,
                      const std::string &help) = 0;
};

void describe(LoopOptions &options, OptionVisitor &visitor);
void describe(RunOptions &options, OptionVisitor &visitor);

/// Throws if an option is out of range, or has no effect without another.
void requireValid(LoopOptions options);
/// Overrides the defaults in `run` with the options that are set. Throws if they contradict.
void applyTo(plan::Run &run, const RunOptions &options);
/// Throws if an option has no effect on the run of `plan`.
void requireEffect(const RunOptions &options, const plan::Plan &plan);

/// The names of the options that a plan does not keep.
[[nodiscard]] const std::vector<std::string> &optionsOfOneRun();
/// Resets the options of these names, and returns the names of those that were set.
std::vector<std::string> resetOptions(RunOptions &options, const std::vector<std::string> &names);

/// This process's role, by the environment.
[[nodiscard]] RoleMaker roleOf(const RunOptions &options);
/// The time between two saves. Zero means that none is made by time.
[[nodiscard]] std::chrono::duration<double> checkpointInterval(const LoopOptions &options);

constexpr std::int64_t kUntimedSteps = 5;  ///< The default of `skip_batch_num`.

}  // namespace fleet::training
