#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "fleet/role_maker.h"
#include "fleet/run_options.h"

namespace fleet {

namespace plan {
class Plan;
}  // namespace plan

/// A whole training job in machine code, as `compile` gives it and `fleet-exec` runs it. It needs
/// no compiler to run. Copies of a Plan are the same plan.
class Plan {
 public:
  explicit Plan(std::shared_ptr<const plan::Plan> message) : message_(std::move(message)) {}

  /// Throws if the file is damaged, or of another version. Trust a plan as you would a program.
  [[nodiscard]] static Plan load(const std::filesystem::path &file);
  /// Writes the file that `fleet-exec` takes.
  void save(const std::filesystem::path &file) const;

  [[nodiscard]] int trainers() const;
  [[nodiscard]] int servers() const;

  /// Takes this process's part in the job, from the startup program to the last step. Every process
  /// of the job calls it. By default, the environment gives the role.
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  RunResult run(const RunOptions &options = {}, const std::optional<RoleMaker> &role = {}) const;

  [[nodiscard]] const plan::Plan &message() const { return *message_; }

 private:
  std::shared_ptr<const plan::Plan> message_;
};

}  // namespace fleet
