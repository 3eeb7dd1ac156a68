// Takes one step with the meta-optimizer in sign_gradients.cpp. Both weights move by the rate.

#include <iostream>

#include "fleet/fleet.h"

void registerSignGradients();

int main() try {
  namespace layers = fleet::layers;
  registerSignGradients();
  fleet::init();

  const fleet::ParamAttr zeros{.name = "w", .initializer = fleet::initializer::Constant()};
  const auto loss = layers::mean(layers::fc(layers::data("x", {2}), 1, {.param_attr = zeros}));
  const fleet::DistributedStrategy strategy{.passes = {.after_autodiff = {"sign-gradients"}}};
  fleet::distributed_optimizer(fleet::optimizer::SGD(0.5), strategy).minimize(loss);

  fleet::Executor executor;
  executor.run(fleet::startup_program());
  executor.run(fleet::main_program(), {{"x", {{1, 2}, std::vector{3.F, -0.01F}}}});
  fleet::stop_worker();
  const auto w = fleet::global_scope().find_var("w")->values<float>();
  std::cout << w[0] << ' ' << w[1] << '\n';
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
