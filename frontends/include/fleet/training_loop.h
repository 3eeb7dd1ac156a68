#pragma once

#include "fleet/data_loader.h"
#include "fleet/executor.h"
#include "fleet/run_options.h"

namespace fleet {

namespace frontend {
class ScriptLoop;
}  // namespace frontend

/// Begins an epoch of one's own batches. The function that it returns gives the next batch, and
/// nothing after the last. The trainers may have different numbers of them.
using Passes = std::function<std::function<std::optional<Feed>()>()>;

/// The data of a loop: a loader with a slot for each of the program's inputs, or one's own batches.
struct LoopData {
  LoopData(DataLoader &loader) : loader(&loader) {}
  template <std::convertible_to<Passes> Function>
  LoopData(Function passes) : passes(std::move(passes)) {}

  DataLoader *loader = nullptr;
  Passes passes;
};

struct FitOptions {
  std::int64_t epochs = 1;
  std::optional<LoopData> test_data;  ///< The first trainer tests on all of these.
  std::vector<Measure> measures;      ///< Added to the program's, or in place of those of a name.
  std::function<void(std::int64_t step)> after_step;
  /// Writes the files that say what the data's ids mean, such as a vocabulary, to a folder.
  /// Checkpoints hold those files, and are refused if they differ.
  std::function<void(const std::filesystem::path &)> save_vocabulary;
  /// The first steps, which timings leave out, unless the loop has its own `skip_batch_num`.
  std::optional<std::int64_t> untimed_steps;
};

/// The loop of `fleet-train`, for a script's own program and data. It reports losses and speeds,
/// tests, and saves and resumes checkpoints. Its steps and epochs go on from one call to the next.
///
///   distributed_optimizer(optimizer::Adam(0.001)).minimize(loss);
///   TrainingLoop loop({.checkpoint_dir = "checkpoints", .tensorboard = "events"});
///   executor.run(startup_program());
///   loop.fit(executor, main_program(), loader, {.epochs = 3, .test_data = test_loader});
///
/// With checkpoints, every process makes one after a distributed `minimize`: a server does so
/// before run_server(), and then needs no calls. A script that has resumed makes the same calls as
/// before, and those that ended before the checkpoint take no steps. On SIGTERM, the loop saves and
/// ends the process.
class TrainingLoop {
 public:
  explicit TrainingLoop(const LoopOptions &options = {});

  /// Loads the newest checkpoint or the warm start, as the first fit() otherwise does. All trainers
  /// call it, after the startup program.
  void restore();

  /// Trains for some epochs, and then applies any pending update. All trainers call it, after the
  /// startup program. Throws if a loss is not finite.
  RunResult fit(const Executor &executor, const Program &program, const LoopData &data,
                const FitOptions &options = {});

  /// The loss and the measures by name, over all of `data`. They also go to the file of metrics and
  /// to TensorBoard. Where trainers divide the model, all of them call it.
  std::map<std::string, double> test(const Executor &executor, const Program &program,
                                     const LoopData &data,
                                     const std::vector<Measure> &measures = {});

 private:
  friend frontend::Access;
  std::shared_ptr<frontend::ScriptLoop> loop_;
};

}  // namespace fleet
