#include <CLI/CLI.hpp>

#include "fleet/applications.h"

namespace fleet::applications {

TrainConfigs parse_train_configs(int argc, const char *const *argv) {
  TrainConfigs configs;
  CLI::App app;
  app.failure_message([](const CLI::App *, const CLI::Error &error) {
    return std::string("error: ") + error.what() + "\n";
  });
  app.option_defaults()->always_capture_default();
  app.add_option("--lr", configs.lr, "The learning rate");
  app.add_option("--momentum", configs.momentum);
  app.add_option("--beta1", configs.beta1);
  app.add_option("--beta2", configs.beta2);
  app.add_option("--epsilon", configs.epsilon);
  app.add_option("--batch_size", configs.batch_size, "Samples per trainer");
  app.add_option("--epoch", configs.epoch, "Epochs: how often to go through the data");
  app.add_option("--download_config", configs.download_config, "The Downloader's YAML");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError &error) {
    std::exit(app.exit(error) == 0 ? 0 : 2);
  }
  return configs;
}

}  // namespace fleet::applications
