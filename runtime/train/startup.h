#pragma once

// What trainers, servers and a run that only tests do alike before their first step.

#include "fleet/model_folder.h"
#include "runtime/checkpoint/checkpoints.h"
#include "runtime/cpu/executable.h"
#include "runtime/train/options.h"

namespace fleet::training {

/// Throws if --device is not that of the function.
[[nodiscard]] std::shared_ptr<runtime::Devices> devicesFor(const plan::Function &function,
                                                           int count, const RunOptions &options,
                                                           const Scope &scope);

/// A startup function that is ready to run.
[[nodiscard]] std::unique_ptr<runtime::CpuExecutable> loadStartup(plan::Function function,
                                                                  const Scope &scope, int rank,
                                                                  int threads);

/// Loads a trainer's part of --init_from, and says what that was. Empty without the flag.
std::string loadWeights(const plan::Plan &plan, const Scope &scope);
/// Loads a server's part.
void loadServerWeights(const plan::Plan &plan, const Scope &scope, int server);

/// Empty unless `options` ask for checkpoints or a warm start. A warm start does not load `fresh`.
[[nodiscard]] std::optional<checkpoint::Checkpoints::Options> checkpointOptionsOf(
    const LoopOptions &options, const checkpoint::FreshVariables &fresh);
/// Those options for the run of a plan.
[[nodiscard]] std::optional<checkpoint::Checkpoints::Options> checkpointOptionsOf(
    const LoopOptions &options, const plan::Plan &plan);

/// Adds the model's config.json to the files of its checkpoints.
void addArchitecture(const Architecture &architecture, checkpoint::ModelFiles &files);
/// Takes that file out of those of a checkpoint, and throws if it is of another model.
void requireArchitecture(const Architecture &architecture, checkpoint::ModelFiles &files);

}  // namespace fleet::training
