// One process of a job that fits a line with the C++ API. Its arguments are the calls to make, in
// order, so a test can make them in any order:
//
//   job-probe init minimize startup init_worker step:0:4 step:4:8 stop_worker print
//   job-probe init minimize init_server rate:0.5 run_server

#include <cstdlib>
#include <functional>
#include <iostream>
#include <map>
#include <stdexcept>

#include "fleet/fleet.h"

namespace {

namespace layers = fleet::layers;

/// Points `begin` up to, but not including, `end` of y = 2x + 1.
fleet::Feed points(int begin, int end) {
  std::vector<float> xs;
  std::vector<float> ys;
  for (int i = begin; i < end; ++i) {
    xs.push_back(static_cast<float>(i) / 8);
    ys.push_back(2 * xs.back() + 1);
  }
  const fleet::Shape shape = {end - begin, 1};
  return {{"x", {shape, xs}}, {"y", {shape, ys}}};
}

void minimize() {
  const auto x = layers::data("x", {1});
  const auto y = layers::data("y", {1});
  const auto loss = layers::mean(layers::square_error_cost(layers::fc(x, 1), y));
  fleet::distributed_optimizer(fleet::optimizer::Momentum(0.1, 0.9)).minimize(loss);
}

fleet::Tensor &variable(const std::string &name) {
  fleet::Tensor *found = fleet::global_scope().find_var(name);
  if (found == nullptr) throw std::runtime_error("the scope has no " + name);
  return *found;
}

void print() {
  std::cout.precision(9);
  std::cout << variable("fc_0.w_0").item() << ' ' << variable("fc_0.b_0").item() << '\n';
}

}  // namespace

int main(int argc, char **argv) try {
  fleet::Executor executor(fleet::CPUPlace{.threads = 1});
  std::string operands;
  const auto step = [&] {
    const int end = std::stoi(operands.substr(operands.find(':') + 1));
    executor.run(fleet::main_program(), points(std::stoi(operands), end), {"mean_0.tmp_0"});
  };
  const auto misfeed = [&] {
    try {
      executor.run(fleet::main_program());
    } catch (const fleet::Error &error) {
      std::cerr << "caught: " << error.what() << '\n';
    }
  };
  const std::map<std::string, std::function<void()>> calls = {
      {"init", [] { fleet::init(); }},
      {"minimize", minimize},
      {"init_server", fleet::init_server},
      {"run_server", fleet::run_server},
      {"init_worker", fleet::init_worker},
      {"stop_worker", fleet::stop_worker},
      {"startup", [&] { executor.run(fleet::startup_program()); }},
      {"step", step},
      {"misfeed", misfeed},
      {"rate", [&] { variable("learning_rate_0").set({std::stof(operands)}); }},
      {"print", print},
      {"exit", [&] { std::exit(std::stoi(operands)); }},
      {"throw", [] { throw std::runtime_error("the reader broke"); }}};

  for (const std::string word : std::span(argv, argc).subspan(1)) {
    const std::size_t colon = word.find(':');
    operands = word.substr(colon + 1);
    calls.at(word.substr(0, colon))();
  }
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
