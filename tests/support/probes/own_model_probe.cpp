// A user's own classifier of the rows in train.csv, in each of the ways that C++ can train it.
// own_model.py is its twin in Python.
//
//   own_model-probe CALLER [epochs=N] [OPTION=VALUE ...]
//
// The callers are `steps` (the script's own loop), `loop`, `fleetx` and `plan`.

#include <fstream>
#include <iostream>

#include "fleet/applications.h"

namespace {

using namespace fleet;  // NOLINT(google-build-using-namespace)
using Settings = std::map<std::string, std::string>;

constexpr std::int64_t kFeatures = 4;
constexpr std::int64_t kGlobalBatch = 8;

std::shared_ptr<const Dataset> rowsOf(const std::string &file) {
  std::ifstream text(file);
  std::vector<float> numbers;
  for (float number = 0; text >> number; text.ignore()) numbers.push_back(number);
  const auto sample = [numbers](std::int64_t index) {
    const auto row = numbers.begin() + index * (kFeatures + 1);
    return std::vector<Tensor>{{{kFeatures}, std::vector(row, row + kFeatures)},
                               {{1}, std::vector{static_cast<std::int64_t>(row[kFeatures])}}};
  };
  return make_dataset(std::ssize(numbers) / (kFeatures + 1), sample,
                      {{DType::Float32, {kFeatures}}, {DType::Int64, {1}}});
}

models::Model build() {
  const Variable x = layers::data("x", {kFeatures});
  const Variable label = layers::data("label", {1}, DType::Int64);
  const Variable scores = layers::fc(layers::fc(x, 16, {.act = Act::Tanh}), 3);
  return {.loss = layers::mean(layers::softmax_with_cross_entropy(scores, label)),
          .accuracy = layers::accuracy(scores, label),
          .optimizer = optimizer::Momentum(0.1, 0.9),
          .reader = "values",
          .output = scores};
}

LoopOptions loopOptionsOf(Settings &settings) {
  const auto number = [&](const std::string &name) {
    return settings.contains(name) ? std::optional<std::int64_t>(std::stoll(settings[name]))
                                   : std::nullopt;
  };
  return {.checkpoint_dir = settings["checkpoint_dir"],
          .checkpoint_steps = number("checkpoint_steps"),
          .eval_steps = number("eval_steps"),
          .metrics = settings["metrics"],
          .tensorboard = settings["tensorboard"]};
}

void train(const std::string &caller, Settings settings) {
  init();
  const applications::Application model(build());
  const std::int64_t epochs = std::stoll(settings.try_emplace("epochs", "3").first->second);
  const std::int64_t batch = kGlobalBatch / worker_num();
  if (caller == "plan") {
    model.optimizer.minimize_locally(model.loss);
    compile(model.program, {.trainers = worker_num(), .servers = server_num()})
        .run({.data = rowsOf("train.csv"),
              .test_data = rowsOf("test.csv"),
              .no_random = true,
              .batch_size = batch,
              .pass_num = epochs,
              .save_dir = "model",
              .loop = loopOptionsOf(settings)});
    return;
  }

  distributed_optimizer(model.optimizer).minimize(model.loss);
  if (is_first_worker()) model.program.save("before.mlir");
  DataLoader rows =
      model.get_train_dataloader(rowsOf("train.csv"), {.batch_size = batch, .shuffle = false});
  DataLoader tests = model.get_val_dataloader(rowsOf("test.csv"));
  if (caller == "fleetx") {
    applications::CPUTrainer trainer({.loop = loopOptionsOf(settings)});
    trainer.fit(model, rows, epochs, /*start_step=*/0, tests);
    return trainer.save(model, "model");
  }

  TrainingLoop loop(loopOptionsOf(settings));
  if (is_server()) {
    init_server();
    return run_server();
  }
  Executor executor(CPUPlace{}, {.dump_ir = settings["dump_ir"], .profile = settings["profile"]});
  executor.run(startup_program());
  init_worker();
  if (caller == "loop") loop.fit(executor, main_program(), rows, {epochs, tests});
  for (std::int64_t step = 0; caller == "steps" && step < epochs * rows.steps_per_pass(); ++step) {
    const std::vector<Tensor> &slots = rows.batch(step);
    executor.run(main_program(), {{"x", slots[0]}, {"label", slots[1]}});
  }
  save_persistables(executor, "model");
  if (is_first_worker()) model.program.save("after.mlir");
  stop_worker();
}

}  // namespace

int main(int argc, char **argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  Settings settings;
  for (const std::string &word : std::span(words).subspan(1))
    settings[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  train(words.at(0), settings);
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
