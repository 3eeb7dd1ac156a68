// Downloads images and trains ResNet-50 on them with AMP. docs/reference/download.md describes the
// YAML.
//
//   fleetrun --gpus 0,1 resnet50 --download_config imagenet.yaml --lr 0.1 --epoch 90

#include <iostream>

#include "fleet/applications.h"
#include "fleet/downloader.h"

int main(int argc, char **argv) try {
  namespace apps = fleet::applications;
  fleet::init();
  const auto configs = apps::parse_train_configs(argc, argv);
  auto model = apps::Resnet50();
  const auto data = fleet::utils::Downloader().download_from_bos(configs.download_config,
                                                                 {.local_path = "images"});
  auto train = model.get_train_dataloader(data, {.batch_size = configs.batch_size});
  auto val = model.get_val_dataloader(data, {.batch_size = configs.batch_size});

  const auto momentum = fleet::optimizer::Momentum(configs.lr, configs.momentum);
  fleet::distributed_optimizer(momentum, {.amp = true}).minimize(model.loss);
  apps::MultiGPUTrainer trainer;
  trainer.fit(model, train, configs.epoch);
  trainer.val(model, val);
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
