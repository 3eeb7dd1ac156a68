#pragma once

// Saving and loading a job's model, with Paddle's calls. docs/reference/checkpoints.md has the
// files.
//
// The first trainer writes, whatever process holds a value; on the others, a save does nothing. If
// that trainer is lost, the next takes over at a barrier or the end of a pass. A save
// replaces only its own files in the folder, and may come before or after stop_worker(). All but
// load_inference_model() throw before a distributed `minimize`.

#include <filesystem>
#include <functional>

#include "fleet/model_folder.h"
#include "fleet/parallel.h"

namespace fleet {

/// The modes of a save of the model's variables.
constexpr int kSaveAll = 0;    ///< model.safetensors and optimizer.safetensors.
constexpr int kSaveDelta = 1;  ///< The next delta-NNNNNN.safetensors: of embeddings, only the rows
                               ///< that have changed since the last base or delta.
constexpr int kSaveBase = 2;   ///< The next base-NNNNNN.safetensors.

/// `main_program` is by default the job's. It can be that of a part of the model, but only in
/// mode 0.
void save_persistables(const Executor &executor, const std::filesystem::path &dirname,
                       const std::optional<Program> &main_program = {}, int mode = kSaveAll);

/// Writes the part of the forward pass that computes `target_vars`, in test mode, and the variables
/// that it reads. An input that it needs is added to `feeded_var_names`, with a warning.
void save_inference_model(const Executor &executor, const std::filesystem::path &dirname,
                          const std::vector<Fetch> &feeded_var_names,
                          const std::vector<Fetch> &target_vars,
                          const std::optional<Program> &main_program = {});

// A save takes the Executor that ran the startup program, and the Program that was compiled.
void save_persistables(const ParallelExecutor &, const auto &...) = delete;
void save_inference_model(const ParallelExecutor &, const auto &...) = delete;
void save_persistables(const Executor &, const std::filesystem::path &, const CompiledProgram &,
                       int = 0) = delete;
void save_inference_model(const Executor &, const std::filesystem::path &,
                          const std::vector<Fetch> &, const std::vector<Fetch> &,
                          const CompiledProgram &) = delete;

/// Without feeds and fetches, save_persistables(). Otherwise save_inference_model(). The values are
/// those of the executor that last ran the job's program.
void save(const std::filesystem::path &dirname, const std::vector<Fetch> &feed = {},
          const std::vector<Fetch> &fetch = {}, int mode = kSaveAll);

/// All trainers call it, after the startup program, and it loads the servers too. Mode 0 takes the
/// folder of save_persistables(), with the optimizer's state. Mode 1 takes only weights: the folder
/// of an inference model, or one file, such as a base or a delta.
void load_model(const std::filesystem::path &path, int mode = 0);

/// The same for a folder or a file, with the optimizer's state if that is there. Both throw if a
/// parameter is missing.
void load_persistables(const Executor &executor, const std::filesystem::path &model);

/// Starts from a model that need not be this program's, such as one of Hugging Face, and says what
/// it has loaded. Every process calls it: a trainer after the startup program, and a server after
/// init_server(). The executor is the trainer's.
///
/// What begins with a prefix of `fresh` is not loaded. Beside that, only the head of the program's
/// Architecture may start fresh. It throws if another variable is missing or has another shape, if
/// the model has further layers, or if its config.json contradicts that Architecture.
void init_from(const std::filesystem::path &model, const Executor &executor = Executor(),
               const std::vector<std::string> &fresh = {});

/// The predefined models declare theirs. It is part of the program's text.
void set_architecture(const Program &main_program, const Architecture &architecture);
[[nodiscard]] Architecture get_architecture(const Program &main_program);

/// Gets init_from()'s model, and whether the embeddings have come from it.
using InitListener = std::function<void(const std::filesystem::path &, bool keeps_embeddings)>;
/// On a trainer, has each init_from() for this program end by calling `listener`.
void after_init_from(const Program &main_program, InitListener listener);

struct InferenceModel {
  Program program;
  std::vector<std::string> feed_names;
  std::vector<Fetch> fetch_targets;
};

/// Puts the model's variables in the executor's scope. It needs no job. The model may be Paddle's.
///
///   auto [program, feeds, fetches] = load_inference_model("output", executor);
///   Tensor scores = executor.run(program, {{feeds[0], images}}, fetches)[0];
[[nodiscard]] InferenceModel load_inference_model(const std::filesystem::path &dirname,
                                                  const Executor &executor);

}  // namespace fleet
