// Runs a predefined model on given weights and inputs, for comparing it with another
// implementation.
//
//   model-probe MODEL SIZE TASK describe               prints its number of parameters
//   model-probe MODEL SIZE TASK step FEED OUT          writes its weights, loss and gradients
//   model-probe MODEL SIZE TASK test FEED OUT WEIGHTS  writes its logits and its output
//
// The SIZE `saved` is that of the config.json beside WEIGHTS.

#include <iostream>
#include <numeric>
#include <set>

#include "fleet/applications.h"

namespace {

using namespace fleet;  // NOLINT(google-build-using-namespace)
using Tensors = std::map<std::string, Tensor>;

models::Model build(const std::string &name, const std::string &size, const std::string &task,
                    const std::string &weights) {
  using Names = std::set<std::string>;
  models::Options options =
      size == "saved" ? models::Options{.config = weights} : models::Options{.size = size};
  if (task != "-") (name == "bert" ? options.task : options.data_set) = task;
  if (Names{"vgg", "se_resnext50", "transformer", "bert", "gpt2"}.contains(name))
    options.dropout = 0;
  return models::by_name().at(name)(options);
}

std::int64_t countParameters() {
  std::int64_t count = 0;
  for (const auto &[name, shape] : default_main_program().global_block().all_parameters())
    count += std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
  return count;
}

Tensors step(const models::Model &model, const Feed &feed) {
  std::vector<Fetch> fetches = {model.loss};
  const auto parameters = default_main_program().global_block().all_parameters();
  for (const auto &[name, shape] : parameters) fetches.emplace_back(name + "@GRAD");
  optimizer::SGD(1).minimize(model.loss);
  Executor executor;
  executor.run(default_startup_program());
  Tensors results;
  for (const auto &[name, shape] : parameters)
    results.emplace(name, global_scope().find_var(name)->clone());
  const std::vector<Tensor> fetched = executor.run(default_main_program(), feed, fetches);
  for (std::size_t index = 0; index < fetched.size(); ++index)
    results.emplace(index == 0 ? "loss" : fetches[index].name, fetched[index]);
  return results;
}

Tensors test(const models::Model &model, const Feed &feed, const std::string &weights) {
  if (!model.logits || !model.output) throw Error("the model has no output");
  init();
  distributed_optimizer(model.optimizer).minimize(model.loss);
  Executor executor;
  executor.run(startup_program());
  init_from(weights);
  const std::vector<Tensor> fetched =
      executor.run(main_program().clone(/*for_test=*/true), feed, {*model.logits, *model.output});
  return {{"logits", fetched[0]}, {"output", fetched[1]}};
}

}  // namespace

int main(int argc, char **argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const models::Model model = build(words.at(0), words.at(1), words.at(2), words.back());
  if (words.at(3) == "describe") {
    std::cout << countParameters() << '\n';
    return 0;
  }
  const Feed feed = load_safetensors(words.at(4));
  save_safetensors(words.at(5),
                   words[3] == "step" ? step(model, feed) : test(model, feed, words.at(6)));
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
