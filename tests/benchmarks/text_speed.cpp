// Prints how fast one core turns a plain text file into batches, for each format. The rows imitate
// click logs: 13 numbers, 26 categories and a label. Time is the process's CPU time.

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <exception>
#include <random>

#include "runtime/base/files.h"
#include "runtime/data/tabular/text_reader.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;
using Random = std::mt19937_64;

constexpr int kNumbers = 13;
constexpr int kCategories = 26;
constexpr int kMaxIds = 4;
constexpr int kBatchSize = 512;
constexpr int kPasses = 5;
constexpr std::size_t kFileBytes = 40'000'000;

/// Mostly small, and sometimes in the tens of thousands.
std::uint64_t count(Random &random) { return random() % (std::uint64_t{2} << random() % 16); }

/// 0.0, 0.35 or 0.00497512437811, as scaled counts are printed.
std::string scaledCount(Random &random) {
  if (random() % 4 == 0) return "0.0";
  const double scale = random() % 4 == 0 ? 60'300 : 1000;
  return fmt::format("{:.12g}", static_cast<double>(count(random)) / scale);
}

std::string multiSlotRow(Random &random) {
  std::string row = fmt::format("{}", kNumbers);
  for (int i = 0; i < kNumbers; ++i) row += " " + scaledCount(random);
  for (int i = 0; i < kCategories; ++i) {
    const std::uint64_t ids = i % 4 == 0 ? random() % (kMaxIds + 1) : 1;
    row += fmt::format(" {}", ids);
    for (std::uint64_t id = 0; id < ids; ++id) row += fmt::format(" {}", random() % 1'000'000);
  }
  return row + fmt::format(" 1 {}\n", random() % 2);
}

std::string slotValueRow(Random &random) {
  std::string row = fmt::format("click:{}", random() % 2);
  for (int i = 0; i < kNumbers; ++i) row += " dense_feature:" + scaledCount(random);
  for (int i = 1; i <= kCategories; ++i) row += fmt::format(" {}:{}", i, random() % 1'000'000);
  return row + "\n";
}

std::string criteoRow(Random &random) {
  std::string row = fmt::format("{}", random() % 2);
  for (int i = 0; i < kNumbers; ++i) {
    row += random() % 4 == 0 ? "\t" : fmt::format("\t{}", count(random));
  }
  for (int i = 0; i < kCategories; ++i) {
    row += random() % 9 == 0 ? "\t" : fmt::format("\t{:08x}", random() >> 32);
  }
  return row + "\n";
}

TextOptions optionsFor(TextFormat format) {
  TextOptions options{.format = format, .hash_size = 1'000'001};
  options.slots.push_back({"dense_feature", DType::Float32, {kNumbers}});
  for (int i = 0; i < kCategories; ++i) {
    const bool ragged = format == TextFormat::MultiSlot && i % 4 == 0;
    options.slots.push_back({std::to_string(i + 1), DType::Int64, {ragged ? kMaxIds : 1}, ragged});
  }
  options.slots.push_back({"click", DType::Int64, {1}});
  return options;
}

void measure(const char *name, TextFormat format, std::string (*makeRow)(Random &)) {
  Random random(std::random_device{}());
  std::string text;
  while (text.size() < kFileBytes) text += makeRow(random);
  const fs::path file = fs::temp_directory_path() / fmt::format("fleet-text-speed-{}", getpid());
  writeFile(file, text);

  const TextOptions options = optionsFor(format);
  std::vector<Tensor> batch;
  batch.reserve(options.slots.size());
  for (const TextSlot &slot : options.slots) {
    batch.emplace_back(slot.dtype, Shape{kBatchSize, slot.shape[0]});
  }
  std::vector<double> seconds;
  std::int64_t rows = 0;
  for (int pass = 0; pass < kPasses; ++pass) {
    const std::clock_t start = std::clock();
    const auto source = runtime::streamText({file}, options);
    rows = 0;
    while (const std::int64_t count = source->next(batch)) rows += count;
    seconds.push_back(static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  fs::remove(file);
  std::ranges::sort(seconds);
  const double median = seconds[kPasses / 2];
  fmt::print("{:<10} {:5.0f} MB/s {:5.2f} M rows/s\n", name,
             static_cast<double>(text.size()) / median / 1e6,
             static_cast<double>(rows) / median / 1e6);
}

}  // namespace
}  // namespace fleet

int main() try {
  fleet::measure("MultiSlot", fleet::TextFormat::MultiSlot, fleet::multiSlotRow);
  fleet::measure("SlotValue", fleet::TextFormat::SlotValue, fleet::slotValueRow);
  fleet::measure("Criteo", fleet::TextFormat::Criteo, fleet::criteoRow);
} catch (const std::exception &error) {
  std::fputs(error.what(), stderr);
  std::fputc('\n', stderr);
  return 1;
}
