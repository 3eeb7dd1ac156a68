// One process of a job that fits a line with the C++ API. Its arguments are the calls to make, in
// order, so a test can make them in any order:
//
//   job-probe init minimize startup init_worker step:0:4 step:4:8 stop_worker print
//   job-probe init minimize init_server rate:0.5 run_server
//   job-probe init strategy:FILE hidden:4 batch_norm minimize startup overflow show:fc_1.w_0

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

/// What the calls before `minimize` choose.
struct Choices {
  fleet::DistributedStrategy strategy;
  int hidden = 0;  ///< The width of a layer in front of the line, if any.
  bool batchNorm = false;
};

void minimize(const Choices &choices) {
  auto x = layers::data("x", {1});
  const auto y = layers::data("y", {1});
  if (choices.hidden > 0) x = layers::fc(x, choices.hidden);
  if (choices.batchNorm) x = layers::batch_norm(x);
  const auto loss = layers::mean(layers::square_error_cost(layers::fc(x, 1), y));
  fleet::distributed_optimizer(fleet::optimizer::Momentum(0.1, 0.9), choices.strategy)
      .minimize(loss);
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

void show(const std::string &name) {
  std::cout.precision(9);
  for (const float value : variable(name).values<float>()) std::cout << value << ' ';
  std::cout << '\n';
}

}  // namespace

int main(int argc, char **argv) try {
  fleet::Executor executor = fleet::get_cuda_device_count() > 0
                                 ? fleet::Executor(fleet::CUDAPlace())
                                 : fleet::Executor(fleet::CPUPlace{.threads = 1});
  std::string operands;
  Choices choices;
  const auto step = [&] {
    const int end = std::stoi(operands.substr(operands.find(':') + 1));
    executor.run(fleet::main_program(), points(std::stoi(operands), end), {"mean_0.tmp_0"});
  };
  const auto overflow = [&] {
    const fleet::Tensor huge({1, 1}, std::vector{1e30F});
    executor.run(fleet::main_program(), {{"x", huge}, {"y", huge}}, {"mean_0.tmp_0"});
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
      {"strategy", [&] { choices.strategy.load_from_prototxt(operands); }},
      {"hidden", [&] { choices.hidden = std::stoi(operands); }},
      {"batch_norm", [&] { choices.batchNorm = true; }},
      {"minimize", [&] { minimize(choices); }},
      {"init_server", [] { fleet::init_server(); }},
      {"run_server", fleet::run_server},
      {"init_worker", fleet::init_worker},
      {"stop_worker", fleet::stop_worker},
      {"startup", [&] { executor.run(fleet::startup_program()); }},
      {"step", step},
      {"overflow", overflow},
      {"misfeed", misfeed},
      {"rate", [&] { variable("learning_rate_0").set({std::stof(operands)}); }},
      {"print", print},
      {"show", [&] { show(operands); }},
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
