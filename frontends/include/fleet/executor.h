#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fleet/program.h"
#include "fleet/scope.h"

namespace fleet {

namespace frontend {
class Engine;
}  // namespace frontend

class CompiledProgram;
class DatasetBase;
class TrainingLoop;

struct CPUPlace {
  int threads = 0;  ///< The number of threads; 0 uses this process's share of the cores.
};

/// A GPU, by its number among those that the process can see.
struct CUDAPlace {
  /// By default, the first GPU in FLAGS_selected_gpus, which fleetrun sets, or else GPU 0.
  std::optional<int> device;
};

/// Returns the number of GPUs that this process can see, which is 0 without a driver.
[[nodiscard]] int get_cuda_device_count();

/// The scope that executors and servers use by default.
[[nodiscard]] Scope &global_scope();

/// Which code computes convolutions.
enum class Convolutions : std::uint8_t {
  Auto,       ///< Whichever is faster on this processor.
  Generated,  ///< Fleet's own kernels, for the shapes that they cover.
  Library,    ///< oneDNN.
};

struct ExecutorOptions {
  Scope scope = global_scope();
  bool fuse_ops = true;  ///< If false, each op gets a kernel of its own.
  /// The choice on the CPU. A GPU always uses cuDNN.
  Convolutions convolutions = Convolutions::Auto;
  /// Lets a GPU round the f32 operands of products and convolutions to TF32's 10 bits.
  bool allow_tf32 = false;
  /// Makes a step throw if a result, a parameter or a gradient for a server is not finite, and name
  /// the op that produced the value. Steps take several times as long. The check works only on the
  /// CPU.
  bool check_nan_inf = false;
  /// A folder to which the first trainer writes each program after each compiler pass. By default,
  /// the folder that FLEET_DUMP_IR names.
  std::filesystem::path dump_ir;
  /// A file for the trace of the steps. By default, the file that FLEET_PROFILE names.
  /// stop_worker() writes the trace for the whole job; otherwise write_profile() or the process's
  /// exit does.
  std::filesystem::path profile;
};

/// Tensors by the names that `layers::data` gave the inputs.
using Feed = std::map<std::string, Tensor>;

/// A variable to fetch, or its name. The gradient of parameter `w`, before clipping, is named
/// `w@GRAD` unless it is sparse. Parameters and optimizer state are read from the scope instead.
struct Fetch {
  Fetch(const Variable &variable) : name(variable.name()) {}
  Fetch(std::string name) : name(std::move(name)) {}
  Fetch(const char *name) : name(name) {}

  std::string name;
};

struct PassOptions {
  /// The number of threads, which overrides the data set's `set_thread` unless it is 0.
  /// docs/reference/servers.md says how threads share the work.
  int thread = 0;
  bool debug = false;  ///< At the end, print how long each thread read and computed.
  std::vector<Fetch> fetch_list;
  std::vector<std::string>
      fetch_info;          ///< What to call the fetches when printing. By default, their names.
  int print_period = 100;  ///< The number of steps between two printed lines; 0 prints nothing.
  /// Gets the fetches of every step, from one thread at a time.
  std::function<void(const std::vector<Tensor> &)> fetch_handler;
  /// Makes the call the next epoch of this loop, with the loop's checkpoints, metrics and progress
  /// bar.
  TrainingLoop *loop = nullptr;
  const DatasetBase *test_dataset = nullptr;  ///< The data set that `loop` tests on.
};

/// Runs programs. It compiles each one the first time that it runs with a list of fetches.
///
///   Executor executor(CPUPlace{});
///   executor.run(default_startup_program());
///   float value = executor.run(default_main_program(), {{"x", x}, {"y", y}}, {loss})[0].item();
class Executor {
 public:
  explicit Executor(CPUPlace place = {}, const ExecutorOptions &options = {});
  /// Runs programs on a GPU, and throws if the GPU cannot be used. Startup programs still run on
  /// the CPU, so both devices start from the same values. A step that fetches nothing returns
  /// before the GPU has finished.
  template <std::same_as<CUDAPlace> Place>  // So that `{}` can only be a CPUPlace.
  explicit Executor(Place place, const ExecutorOptions &options = {})
      : engine_(onGpu(place, options)) {}

  /// Runs the program, and returns a tensor for each fetch. An input that nothing needs may be left
  /// out. Throws an Error before anything changes if the feed does not fit.
  std::vector<Tensor> run(const Program &program, const Feed &feed = {},
                          const std::vector<Fetch> &fetch_list = {});

  /// Runs a program on its devices. A result with a batch dimension has the samples of all devices.
  std::vector<Tensor> run(const CompiledProgram &program, const Feed &feed = {},
                          const std::vector<Fetch> &fetch_list = {});

  /// Takes a step for each batch of the data set, and returns this trainer's number of rows. All
  /// trainers of a job call it, and the epoch ends when all have run out of data. Throws if no
  /// trainer had a row, or if a loss is not finite.
  std::int64_t train_from_dataset(const Program &program, const DatasetBase &dataset,
                                  const PassOptions &options = {});
  /// Runs the forward pass in test mode on each batch. It changes nothing, and waits for no other
  /// trainer.
  std::int64_t infer_from_dataset(const Program &program, const DatasetBase &dataset,
                                  const PassOptions &options = {});

  /// Writes the profile of this process's steps so far, and prints its tables on standard error.
  void write_profile() const;

 private:
  friend frontend::Access;
  static std::shared_ptr<frontend::Engine> onGpu(CUDAPlace place, const ExecutorOptions &options);

  std::shared_ptr<frontend::Engine> engine_;
};

}  // namespace fleet
