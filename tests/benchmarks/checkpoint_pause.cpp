// How long a checkpoint of a large hash table holds up training, alone or under fleetrun.
//
//   checkpoint-pause FOLDER [GIB]

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <iostream>
#include <numeric>
#include <random>

#include "fleet/fleet.h"

namespace {

namespace layers = fleet::layers;
using Clock = std::chrono::steady_clock;

constexpr std::int64_t kWidth = 64;
constexpr std::int64_t kBatch = 4096;

double secondsOf(const std::function<void()> &work) {
  const Clock::time_point start = Clock::now();
  work();
  return std::chrono::duration<double>(Clock::now() - start).count();
}

void measure(const std::filesystem::path &folder, std::int64_t rows) {
  fleet::Executor executor;
  executor.run(fleet::startup_program());
  fleet::Checkpoints checkpoints(folder);
  const fleet::Tensor batch(fleet::DType::Int64, {kBatch, 1});
  const std::span ids = batch.values<std::int64_t>();
  const auto step = [&] { executor.run(fleet::main_program(), {{"id", batch}}); };
  for (std::int64_t first = 0; first < rows; first += kBatch) {
    std::iota(ids.begin(), ids.end(), first);
    step();
  }
  std::mt19937_64 random(std::random_device{}());
  const auto timeStep = [&] {
    std::ranges::generate(ids, [&] { return static_cast<std::int64_t>(random() % rows); });
    return secondsOf(step);
  };
  std::vector<double> before(101);
  std::ranges::generate(before, timeStep);

  // A server copies between two steps, so the step after the call is part of the pause.
  const double pause = secondsOf([&] { checkpoints.save(1); }) + timeStep();
  std::vector<double> during = {timeStep()};
  const double writing = secondsOf([&] {
    while (!std::filesystem::exists(folder / "step-1" / "manifest")) during.push_back(timeStep());
  });
  std::ranges::sort(before);
  std::ranges::sort(during);
  std::cout << rows << " rows: a pause of " << pause << " s, then " << writing
            << " s of writing. A step took " << 1e3 * before[before.size() / 2]
            << " ms before, and " << 1e3 * during[during.size() / 2] << " ms meanwhile, at most "
            << 1e3 * during.back() << " ms\n";
  fleet::stop_worker();
}

}  // namespace

int main(int argc, char **argv) try {
  if (argc < 2) throw fleet::Error("usage: checkpoint-pause FOLDER [GIB]");
  const double bytes = (argc > 2 ? std::stod(argv[2]) : 2) * (1 << 30);
  fleet::init();
  const auto rows = layers::embedding(layers::data("id", {1}, fleet::DType::Int64), {1, kWidth},
                                      {.is_distributed = true});
  fleet::distributed_optimizer(fleet::optimizer::SGD(0.1)).minimize(layers::mean(rows));
  if (fleet::is_server()) {
    fleet::init_server();
    const fleet::Checkpoints checkpoints(argv[1]);
    fleet::run_server();
  } else {
    measure(argv[1], static_cast<std::int64_t>(bytes / kWidth / sizeof(float)));
  }
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
