// A whole TDM job. A line of a data file is a user's vector and then an item.
//
//   tdm MODE TREE_FOLDER OUTPUT_FOLDER FILE...
//   fleetrun --server_num 2 --worker_num 2 tdm async tree output part-0 part-1 part-2
//
// If OUTPUT_FOLDER/initial holds a model, training starts from that.

#include "fleet/tdm.h"

#include <algorithm>
#include <iostream>
#include <random>

#include "fleet/fleet.h"

int main(int argc, char **argv) try {
  namespace fs = std::filesystem;
  constexpr int kEpochs = 3;
  if (argc < 5) throw fleet::Error("usage: tdm MODE TREE_FOLDER OUTPUT_FOLDER FILE...");
  const fleet::Tree tree = fleet::load_tree(argv[2]);
  const fs::path output = argv[3];
  const fs::path initial = output / "initial";

  fleet::init();
  const fleet::Variable loss = fleet::models::tdm(tree).loss;
  fleet::distributed_optimizer(fleet::optimizer::Adam(0.001, {.lazy_mode = true}),
                               fleet::StrategyFactory::create_strategy(argv[1]))
      .minimize(loss);
  // The rate lives where the optimizer runs: on the servers, or under geo on the trainers.
  const auto setRate = [] {
    if (fleet::Tensor *rate = fleet::global_scope().find_var("learning_rate_0"))
      rate->set({0.002F});
  };

  if (fleet::is_server()) {
    fs::exists(initial) ? fleet::init_server(initial) : fleet::init_server();
    setRate();
    fleet::run_server();
    return 0;
  }

  fleet::Executor executor(fleet::CPUPlace{});
  executor.run(fleet::startup_program());
  fleet::init_worker();
  if (fleet::server_num() == 0 && fs::exists(initial)) fleet::load_persistables(executor, initial);
  setRate();
  tree.set_in(fleet::global_scope());

  const fleet::Program program = fleet::main_program();
  fleet::QueueDataset dataset;
  dataset.set_format(fleet::TextFormat::Values);
  dataset.set_use_var({program.var("input_emb"), program.var("item_label")});
  dataset.set_batch_size(16);
  std::vector<fs::path> files(argv + 4, argv + argc);
  for (unsigned epoch = 1; epoch <= kEpochs; ++epoch) {
    std::ranges::shuffle(files, std::mt19937(epoch));  // Alike on all trainers.
    dataset.set_filelist(fleet::split_files(files));
    const std::int64_t rows = executor.train_from_dataset(
        program, dataset, {.fetch_list = {loss}, .fetch_info = {"loss"}, .print_period = 2});
    std::cout << "epoch " << epoch << ": " << rows << " rows\n" << std::flush;
    if (fleet::is_first_worker())
      fleet::save_persistables(executor, output / ("epoch_" + std::to_string(epoch)));
  }
  fleet::stop_worker();
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
