#pragma once

// Saving and loading a job's model, with Paddle's calls. docs/reference/checkpoints.md has the
// files.
//
// The first trainer writes, whatever process holds a value; on the others, a save does nothing. If
// that trainer is lost, the next trainer takes over at a barrier or the end of an epoch. A save
// replaces only its own files in the folder, and may come before or after stop_worker(). All calls
// but load_inference_model() throw before a distributed `minimize`.

#include <filesystem>
#include <functional>

#include "fleet/model_folder.h"
#include "fleet/parallel.h"

namespace fleet {

/// The modes of a save of the model's variables.
constexpr int kSaveAll = 0;  ///< Writes model.safetensors and optimizer.safetensors.
/// Writes the next delta-NNNNNN.safetensors, in which an embedding has only the rows that have
/// changed since the last base or delta.
constexpr int kSaveDelta = 1;
constexpr int kSaveBase = 2;  ///< Writes the next base-NNNNNN.safetensors.

/// Saves the model's variables in the given `mode`. `main_program` is by default the job's program.
/// With kSaveAll, it can also be the program of a part of the model.
void save_persistables(const Executor &executor, const std::filesystem::path &dirname,
                       const std::optional<Program> &main_program = {}, int mode = kSaveAll);

/// Writes the part of the forward pass that computes `target_vars`, in test mode, and the variables
/// that it reads. An input that this part needs is added to `feeded_var_names`, with a warning.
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

/// Calls save_persistables() if `feed` and `fetch` are empty, and otherwise save_inference_model().
/// It saves the values of the executor that last ran the job's program.
void save(const std::filesystem::path &dirname, const std::vector<Fetch> &feed = {},
          const std::vector<Fetch> &fetch = {}, int mode = kSaveAll);

/// Loads a saved model into the trainers and the servers. All trainers call it, after the startup
/// program. Mode 0 takes the folder of save_persistables(), with the optimizer's state. Mode 1
/// takes only weights: the folder of an inference model, or one file, such as a base or a delta.
void load_model(const std::filesystem::path &path, int mode = 0);

/// Loads a folder or a file as load_model() does, with the optimizer's state if that was saved.
/// Both functions throw if a parameter is missing.
void load_persistables(const Executor &executor, const std::filesystem::path &model);

/// Starts from a model that need not be this program's, such as a model from Hugging Face, and says
/// what it has loaded. Every process calls it: a trainer after the startup program, and a server
/// after init_server(). Only a trainer uses `executor`.
///
/// A variable whose name begins with one of the prefixes in `fresh` is not loaded. Apart from
/// those, only the head of the program's Architecture may start fresh. The call throws if another
/// variable is missing or has another shape, if the model has further layers, or if its config.json
/// contradicts that Architecture.
void init_from(const std::filesystem::path &model, const Executor &executor = Executor(),
               const std::vector<std::string> &fresh = {});

/// Stores the Architecture in the program's text. The predefined models declare their own.
void set_architecture(const Program &main_program, const Architecture &architecture);
[[nodiscard]] Architecture get_architecture(const Program &main_program);

/// A function that is given init_from()'s model, and whether the embeddings were loaded from it.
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
