#pragma once

#include "fleet/plan.h"
#include "fleet/program.h"
#include "fleet/strategy.h"

namespace fleet {

struct CompileOptions {
  DistributedStrategy strategy;
  /// The size of the job. The default is one trainer, or the size that a program was split for.
  std::optional<int> trainers, servers;
  int devices = 1;  ///< Of each trainer.

  bool gpu = false;
  bool allow_tf32 = false;     ///< As in ExecutorOptions.
  bool check_nan_inf = false;  ///< As in ExecutorOptions.
  /// A folder for the program after each pass. By default, that of FLEET_DUMP_IR.
  std::filesystem::path dump_ir;

  /// The plan keeps those of these options that name files of data, the batch size, the length of
  /// the run and testing. A run may override them.
  RunOptions defaults;
  /// Compiles only what this process needs for those defaults. Such a plan cannot be saved.
  std::optional<RoleMaker> only_for;
};

/// Turns a program that has been minimized into a whole job: it differentiates the program, applies
/// the strategy, splits it into roles and compiles each role and the test. `program` is not
/// changed, and the strategy and the job that its `minimize` was called for play no part.
///
///   optimizer::Adam(0.001).minimize(loss);
///   const Plan plan = compile(default_main_program(), {.trainers = 2, .servers = 1});
///   plan.run({.data = samples, .pass_num = 3, .save_dir = "model"});  // In each of the processes.
[[nodiscard]] Plan compile(const Program &program, const CompileOptions &options = {});

}  // namespace fleet
