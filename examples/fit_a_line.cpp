// Fits y = 2x + 1. All three of these print the same line:
//
//   fit_a_line
//   fleetrun --nproc_per_node 2 fit_a_line
//   fleetrun --server_num 2 --worker_num 2 fit_a_line

#include <iostream>

#include "fleet/fleet.h"

int main() try {
  namespace layers = fleet::layers;
  fleet::init();

  const auto x = layers::data("x", {1});
  const auto y = layers::data("y", {1});
  const auto loss = layers::mean(layers::square_error_cost(layers::fc(x, 1), y));
  fleet::distributed_optimizer(fleet::optimizer::SGD(0.5)).minimize(loss);

  if (fleet::is_server()) {
    fleet::init_server();
    fleet::run_server();
    return 0;
  }

  // Each trainer takes its share of 64 points.
  std::vector<float> xs;
  std::vector<float> ys;
  for (int i = fleet::worker_index(); i < 64; i += fleet::worker_num()) {
    xs.push_back(static_cast<float>(i) / 64);
    ys.push_back(2 * xs.back() + 1);
  }
  const fleet::Shape shape = {std::ssize(xs), 1};
  const fleet::Feed feed = {{"x", {shape, xs}}, {"y", {shape, ys}}};

  fleet::Executor executor(fleet::CPUPlace{});
  executor.run(fleet::startup_program());
  fleet::init_worker();
  for (int step = 0; step < 300; ++step) executor.run(fleet::main_program(), feed);
  fleet::stop_worker();

  std::cout.precision(4);
  std::cout << "y = " << fleet::global_scope().find_var("fc_0.w_0")->item() << " x + "
            << fleet::global_scope().find_var("fc_0.b_0")->item() << '\n';
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
