#pragma once

// FleetX's toolkit: a model in one line, its data in another, and a trainer. examples/resnet50.cpp
// has an example.

#include "fleet/fleet.h"
#include "fleet/models.h"
#include "fleet/reader.h"

namespace fleet::applications {

struct LoaderOptions {
  /// The size of each trainer's batch. By default it is 32 samples, or the model's own number of
  /// tokens.
  std::optional<std::int64_t> batch_size, batch_tokens;
  bool shuffle = true;  ///< Whether the training data are shuffled.
  /// By default, the vocabulary is the one beside the weights of `init_from` or the model's
  /// `config`, or else the one made from the training data.
  std::filesystem::path vocab_path;
  std::string source_lang = "en";
  std::string target_lang = "de";
  int threads = 4;  ///< The number of threads that decode images.
  /// The columns of delimited files whose headers do not name them, as in "label=y,text=3".
  std::string columns;
};

class LoaderFiles;

/// A model in the default main program, which has no other inputs. Its loaders of files follow the
/// vocabulary and the classes of `init_from`, whether they are made before or after that call. A
/// loader is refused only if it has already been used with other ids.
class Application : public models::Model {
 public:
  explicit Application(models::Model model);

  /// Returns a loader of this trainer's part of a file or a folder, as `--data_path` takes it.
  [[nodiscard]] DataLoader get_train_dataloader(const std::filesystem::path &path,
                                                const LoaderOptions &options = {});
  /// Returns a loader of a whole file, or of a folder's test data, with the vocabulary of the
  /// training loader. If the training loader's folder holds these data, the training loader leaves
  /// them out, and must not have been used yet.
  [[nodiscard]] DataLoader get_val_dataloader(const std::filesystem::path &path,
                                              const LoaderOptions &options = {}) const;
  /// The next two functions return loaders of a Dataset of one's own, which has a slot for each of
  /// `inputs`. `make_dataset` makes a Dataset from a function.
  [[nodiscard]] DataLoader get_train_dataloader(std::shared_ptr<const Dataset> data,
                                                const LoaderOptions &options = {}) const;
  [[nodiscard]] DataLoader get_val_dataloader(std::shared_ptr<const Dataset> data,
                                              const LoaderOptions &options = {}) const;

  Program program = default_main_program();
  std::vector<Variable> inputs;
  std::vector<Variable> target;  ///< The model's accuracies.

 private:
  friend class Trainer;

  [[nodiscard]] ReaderOptions reading(const std::filesystem::path &path,
                                      const LoaderOptions &options) const;

  std::shared_ptr<LoaderFiles> files_;
};

// Each model has the published size, unless the options name another size or a config. The models
// of images are for ImageNet.
Application Resnet50(models::Options options = {});
Application VGG16(models::Options options = {});
Application SEResNeXt50(models::Options options = {});
Application StackedLstm(const models::Options &options = {});
Application GruLm(const models::Options &options = {});
Application Seq2Seq(const models::Options &options = {});
Application Transformer(const models::Options &options = {});
Application CrnnCtc(const models::Options &options = {});
Application Ssd(const models::Options &options = {});
Application BertBase(const models::Options &options = {});
Application BertLarge(models::Options options = {});
Application Gpt2(const models::Options &options = {});

struct TrainConfigs {
  double lr = 1e-4;
  double momentum = 0.9;
  double beta1 = 0.9;
  double beta2 = 0.997;
  double epsilon = 1e-9;
  std::int64_t batch_size = 32;
  std::int64_t epoch = 1;
  std::filesystem::path download_config;
};
/// Reads a flag for each field. After --help or a mistake, it prints and exits.
[[nodiscard]] TrainConfigs parse_train_configs(int argc, const char *const *argv);

struct TrainerOptions {
  std::filesystem::path init_from;    ///< A saved model to start from, with fleet::init_from().
  std::filesystem::path tensorboard;  ///< A folder for the first trainer's losses and measures.
  std::vector<std::string> fresh;     ///< Prefixes of the variables that `init_from` does not load.
  LoopOptions loop;                   ///< Checkpoints, metrics and the like, for fit().
};

using fleet::Passes;

/// Trains and tests an Application. The constructor runs the startup program, so it must follow
/// fleet::init() and a distributed `minimize`. The first trainer prints. On a server, fit() and
/// quick_benchmark() serve until the trainers have left.
class Trainer {
 public:
  /// Trains for `epoch` epochs with a TrainingLoop, and returns the last epoch's mean loss, or NaN
  /// if a checkpoint was already past the last epoch. Timings leave out the steps before
  /// `start_step`. With `val_data`, the first trainer tests after each epoch.
  double fit(const Application &model, const LoopData &data, std::int64_t epoch,
             std::int64_t start_step = 10, const std::optional<LoopData> &val_data = {});
  /// Tests the model. Returns the loss and the model's measures by name, and the mean of each
  /// variable of `target_list` under that variable's name.
  std::map<std::string, double> val(const Application &model, const LoopData &data,
                                    const std::vector<Variable> &target_list = {});
  /// Trains up to `end_step`, and returns the steps per second from `start_step` on.
  double quick_benchmark(const Application &model, const LoopData &data,
                         std::int64_t start_step = 20, std::int64_t end_step = 200);

  /// A function that is called after each step of fit() and quick_benchmark().
  std::function<void(std::int64_t step)> after_step;

  /// Calls save_persistables(), and writes beside its files the model's config.json and its
  /// vocabulary or classes. Every process may call it.
  void save(const Application &model, const std::filesystem::path &folder) const;

  [[nodiscard]] const Executor &executor() const { return executor_; }

 protected:
  Trainer(Executor executor, const TrainerOptions &options);

 private:
  /// Runs the server, once, if this process is a server. Returns whether it is one.
  bool serve();

  Executor executor_;
  TrainingLoop loop_;
  bool has_served_ = false;
};

struct CPUTrainer : Trainer {
  explicit CPUTrainer(const TrainerOptions &options = {}) : Trainer(Executor(), options) {}
};

/// A Trainer on the GPU that fleetrun gave this process. With no GPU, it says so and uses the CPU.
struct MultiGPUTrainer : Trainer {
  explicit MultiGPUTrainer(const TrainerOptions &options = {});
};

}  // namespace fleet::applications
