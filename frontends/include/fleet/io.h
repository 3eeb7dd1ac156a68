#pragma once

#include <filesystem>

#include "fleet/executor.h"

namespace fleet::io {

/// Saves as fleet::save_inference_model() does, and also works for a program that is in no job.
void save_inference_model(const std::filesystem::path &dirname,
                          const std::vector<Fetch> &feeded_var_names,
                          const std::vector<Fetch> &target_vars, const Executor &executor,
                          const Program &main_program = default_main_program());

/// Saves as fleet::save_persistables() does, and also works for a program that is in no job.
void save_persistables(const Executor &executor, const std::filesystem::path &dirname,
                       const Program &main_program = default_main_program());
/// Loads what save_persistables() wrote. Call it after the startup program. In a job, it does what
/// fleet::load_persistables() does.
void load_persistables(const Executor &executor, const std::filesystem::path &dirname,
                       const Program &main_program = default_main_program());

}  // namespace fleet::io
