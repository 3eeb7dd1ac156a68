// Trains an is_distributed table of CTR's width with Adam on a stream of new ids, and compares the
// process's peak memory with the bytes of its keys, values and state.
//
//   table-memory [ROWS]

#include <sys/resource.h>

#include <chrono>
#include <iostream>

#include "fleet/fleet.h"

int main(int argc, char **argv) try {
  namespace layers = fleet::layers;
  constexpr std::int64_t kWidth = 10;
  constexpr std::int64_t kBatch = 50'000;
  constexpr std::uint64_t kOddMultiplier =
      0x9E3779B97F4A7C15;  // So different numbers give different ids.
  const std::int64_t wanted = argc > 1 ? std::stoll(argv[1]) : 50'000'000;

  const auto rows = layers::embedding(layers::data("ids", {1}, fleet::DType::Int64), {1, kWidth},
                                      {.is_distributed = true, .param_attr = {.name = "table"}});
  fleet::optimizer::Adam(0.001).minimize(layers::mean(rows));
  fleet::Executor executor;
  executor.run(fleet::default_startup_program());
  const fleet::Tensor ids(fleet::DType::Int64, {kBatch, 1});
  const auto start = std::chrono::steady_clock::now();
  for (std::uint64_t next = 0; std::cmp_less(next, wanted);) {
    for (std::int64_t &id : ids.values<std::int64_t>())
      id = static_cast<std::int64_t>(next++ * kOddMultiplier);
    executor.run(fleet::default_main_program(), {{"ids", ids}});
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const double peak =
      1024 *
      static_cast<double>(usage.ru_maxrss);  // NOLINT(cppcoreguidelines-pro-type-union-access)
  const std::int64_t count = fleet::global_scope().find_table("table")->size();
  const auto payload =
      static_cast<double>(count * (sizeof(std::int64_t) + 3 * kWidth * sizeof(float)));
  std::cout << count << " rows in " << time.count() << " s: " << payload / 1e9
            << " GB of keys, values and state, " << peak / 1e9
            << " GB at the process's peak, a ratio of " << peak / payload << '\n';
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
