// Trains a tiny classifier of sentences with FleetX's toolkit, and prints what val() returns.
//
//   application-probe FOLDER [--lr ...]   on the folder's files
//   application-probe - [--lr ...]        on samples of its own

#include <iostream>

#include "fleet/applications.h"

namespace {

using namespace fleet;  // NOLINT(google-build-using-namespace)

/// The label is the parity of the last word.
std::shared_ptr<const Dataset> ownSamples() {
  const auto sample = [](std::int64_t index) {
    std::vector<std::int64_t> words(index % 5 + 1, index % 7);
    words.back() = index % 6;
    return std::vector<Tensor>{{{std::ssize(words)}, words}, {{1}, std::vector{index % 2}}};
  };
  return make_dataset(60, sample, {{DType::Int64, {kAnyLength}}, {DType::Int64, {1}}});
}

}  // namespace

int main(int argc, char **argv) try {
  init();
  const std::string folder = argc > 1 ? argv[1] : "-";
  const applications::TrainConfigs configs = applications::parse_train_configs(argc - 1, argv + 1);
  applications::Application model = applications::StackedLstm({.size = "tiny"});
  const applications::LoaderOptions options{.batch_size = configs.batch_size};
  DataLoader train = folder == "-" ? model.get_train_dataloader(ownSamples(), options)
                                   : model.get_train_dataloader(folder, options);
  DataLoader val = folder == "-" ? model.get_val_dataloader(ownSamples(), options)
                                 : model.get_val_dataloader(folder, options);
  distributed_optimizer(optimizer::Momentum(configs.lr, configs.momentum)).minimize(model.loss);

  applications::CPUTrainer trainer;
  trainer.fit(model, train, configs.epoch);
  trainer.val(model, val, model.target);
  if (is_server()) return 0;
  const double speed = trainer.quick_benchmark(model, train, 1, 3);
  if (is_first_worker()) std::cout << "speed: " << speed << '\n';
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
