#pragma once

// Training on several devices of one process, alone or in a job.

#include "fleet/executor.h"

namespace fleet {

/// A minimized main program for several devices, each of which acts as one more trainer. A step
/// shares the fed samples evenly among them. Every trainer of a job must have as many devices.
///
/// The first device works on the executor's scope, and the others on copies of what the program
/// changes. A load or a `Tensor::set` there reaches all at their next step.
///
///   executor.run(startup_program());
///   auto parallel = CompiledProgram(main_program()).with_data_parallel(2);
///   executor.run(parallel, feed, {loss});
class CompiledProgram {
 public:
  explicit CompiledProgram(Program program) : program_(std::move(program)) {}

  /// Returns the program for `places` devices. With 0, it uses one device for each core of this
  /// process's share or, on GPUs, all the GPUs that the process has. FLAGS_selected_gpus lists
  /// those GPUs if it is set.
  [[nodiscard]] CompiledProgram with_data_parallel(int places = 0) const;

 private:
  friend Executor;
  Program program_;
  int places_ = 1;
};

struct ParallelExecutorOptions {
  Program main_program = default_main_program();
  int places = 0;  ///< The number of devices; 0 uses all of them, as in `with_data_parallel`.
  Scope scope = global_scope();
  bool use_cuda = false;
};

/// An Executor and a CompiledProgram in one. Run the startup program first, with an Executor.
class ParallelExecutor {
 public:
  explicit ParallelExecutor(const ParallelExecutorOptions &options = {})
      : executor_(options.use_cuda ? Executor(CUDAPlace(), {.scope = options.scope})
                                   : Executor(CPUPlace(), {.scope = options.scope})),
        program_(CompiledProgram(options.main_program).with_data_parallel(options.places)) {}

  std::vector<Tensor> run(const std::vector<Fetch> &fetch_list, const Feed &feed = {}) {
    return executor_.run(program_, feed, fetch_list);
  }

 private:
  Executor executor_;
  CompiledProgram program_;
};

}  // namespace fleet
