// Trains mnist under servers on one batch, and prints the first loss and the last.

#include <algorithm>
#include <iostream>

#include "fleet/fleet.h"
#include "fleet/models.h"

int main() try {
  fleet::init();
  const fleet::models::Model model = fleet::models::mnist();
  fleet::distributed_optimizer(model.optimizer).minimize(model.loss);
  if (fleet::is_server()) {
    fleet::init_server();
    fleet::run_server();
    return 0;
  }

  const fleet::Tensor pixel(fleet::DType::Float32, {1, 1, 28, 28});
  const fleet::Tensor label(fleet::DType::Int64, {1, 1});
  std::ranges::fill(pixel.values<float>(), 0.5F);
  std::ranges::fill(label.values<std::int64_t>(), 3);
  fleet::Executor executor(fleet::CPUPlace{});
  executor.run(fleet::startup_program());
  fleet::init_worker();
  const auto step = [&] {
    const fleet::Feed feed = {{"pixel", pixel}, {"label", label}};
    return executor.run(fleet::main_program(), feed, {model.loss})[0].item();
  };
  const double first = step();
  for (int count = 0; count < 20; ++count) step();
  std::cout << first << ' ' << step() << '\n';
  fleet::stop_worker();
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
