#include "runtime/profile/summary.h"

#include <algorithm>

#include "runtime/distributed/roles/process_id.h"

namespace fleet::profile {
namespace {

constexpr double kStraggling = 1.2;
constexpr double kNoticeableShare = 0.05;  ///< A share of a trainer's step.
constexpr std::size_t kShownRows = 30;

double ownTime(const Split &split) { return split[COMPUTE] + split[DATA]; }

double medianOf(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

std::optional<std::string> stragglerAmong(std::span<const Recording> processes, bool servers) {
  std::vector<std::pair<Split, const Recording *>> group;
  for (const Recording &process : processes) {
    if (process.server() == servers && !process.devices().empty())
      group.emplace_back(splitOf(process), &process);
  }
  if (group.size() < 2) return std::nullopt;
  std::ranges::sort(group, {}, [](const auto &member) { return ownTime(member.first); });
  const auto [slowest, process] = group.back();
  group.pop_back();
  const auto usual = [&](auto timeOf) {
    std::vector<double> times(group.size());
    std::ranges::transform(group, times.begin(),
                           [&](const auto &member) { return timeOf(member.first); });
    return medianOf(times);
  };
  const double others = usual(ownTime);
  const auto trainer = std::ranges::find(processes, false, &Recording::server);
  const Split step = trainer == processes.end() ? Split{} : splitOf(*trainer);
  if (ownTime(slowest) <= kStraggling * others ||
      ownTime(slowest) - others < kNoticeableShare * (ownTime(step) + step[PEERS]))
    return std::nullopt;
  const double lateData = slowest[DATA] - usual([](const Split &split) { return split[DATA]; });
  return fmt::format(
      "{} is a straggler: its own work takes {:.2f} ms per step, and that of the others {:.2f}; {}",
      nameOf(*process), ownTime(slowest), others,
      2 * lateData > ownTime(slowest) - others ? "it waits for its data"
                                               : "it computes for longer");
}

/// Formats `amount` per nanosecond of the row, which is billions per second.
std::string rateOf(double amount, const Row &row) {
  return amount > 0 && row.nanos() > 0
             ? fmt::format("{:.1f}", amount / static_cast<double>(row.nanos()))
             : "";
}

std::string tableOfOps(const Recording &process) {
  const Timeline &device = process.devices(0);
  std::vector<Row> rows;
  std::ranges::copy_if(device.rows(), std::back_inserter(rows), &Row::calls);
  std::ranges::stable_sort(rows, std::greater(), &Row::nanos);
  if (rows.size() > kShownRows) {
    Row rest;
    rest.set_name(fmt::format("({} more)", rows.size() - kShownRows + 1));
    for (const Row &row : std::span(rows).subspan(kShownRows - 1)) {
      rest.set_calls(rest.calls() + row.calls());
      rest.set_nanos(rest.nanos() + row.nanos());
    }
    rows.resize(kShownRows);
    rows.back() = rest;
  }
  double total = 0;
  std::size_t nameWidth = 2, shapeWidth = 6, algorithmWidth = 9;
  for (const Row &row : rows) {
    total += millisecondsPerStep(row, device);
    nameWidth = std::max(nameWidth, row.name().size());
    shapeWidth = std::max(shapeWidth, row.shape().size());
    algorithmWidth = std::max(algorithmWidth, row.algorithm().size());
  }

  std::string table =
      fmt::format("profile of {}, over {} steps:\n", nameOf(process), device.steps());
  const auto add = [&](const std::array<std::string, 9> &cells) {
    table += fmt::format("{:>9} {:>6} {:>6} {:>8} {:>7}  {:<{}}  {:<{}}  {:<{}}  {}", cells[0],
                         cells[1], cells[2], cells[3], cells[4], cells[5], nameWidth, cells[6],
                         shapeWidth, cells[7], algorithmWidth, cells[8]);
    table.replace(table.find_last_not_of(' ') + 1, std::string::npos, "\n");
  };
  add({"ms/step", "share", "calls", "GFLOP/s", "GB/s", "op", "result", "algorithm", "source"});
  for (const Row &row : rows) {
    const double time = millisecondsPerStep(row, device);
    const double calls = static_cast<double>(row.calls()) /
                         static_cast<double>(std::max<std::int64_t>(device.steps(), 1));
    add({fmt::format("{:.3f}", time), fmt::format("{:.1f}%", 100 * time / total),
         fmt::format("{:.4g}", calls), rateOf(row.flops(), row), rateOf(row.bytes(), row),
         row.name(), row.shape(), row.algorithm(), row.source()});
  }
  return table;
}

std::string tableOfProcesses(std::span<const Recording> processes) {
  std::string table = fmt::format("{:<12}{:^36} {:^66}\n", "", "ms per step", "peak MiB");
  table.replace(table.find_last_not_of(" \n") + 1, std::string::npos, "\n");
  table +=
      "process       compute     data    peers    aside  parameters      state activations    "
      "scratch     tables   resident\n";
  for (const Recording &process : processes) {
    table += fmt::format("{:<12}", nameOf(process));
    if (process.devices().empty()) {
      table += "  was started without --profile\n";
      continue;
    }
    for (const double time : splitOf(process)) table += fmt::format("{:9.2f}", time);
    const auto mib = [](std::int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); };
    const Memory &memory = process.memory();
    table += fmt::format("{:12.1f}{:11.1f}{:12.1f}{:11.1f}{:11.1f}{:11.1f}\n",
                         mib(memory.parameters()), mib(memory.state()), mib(memory.activations()),
                         mib(memory.scratch()), mib(memory.tables()), mib(memory.resident()));
  }
  return table;
}

}  // namespace

std::string nameOf(const Recording &process) {
  return runtime::ProcessId{process.server(), process.index()}.str();
}

double millisecondsPerStep(const Row &row, const Timeline &device) {
  return static_cast<double>(row.nanos()) / 1e6 /
         static_cast<double>(std::max<std::int64_t>(device.steps(), 1));
}

Split splitOf(const Recording &process) {
  Split busiest{};
  for (const Timeline &device : process.devices()) {
    Split split{};
    for (const Row &row : device.rows()) split[row.kind()] += millisecondsPerStep(row, device);
    if (ownTime(split) >= ownTime(busiest)) busiest = split;
  }
  return busiest;
}

std::optional<std::string> findStraggler(std::span<const Recording> processes) {
  const std::optional<std::string> trainer = stragglerAmong(processes, /*servers=*/false);
  return trainer ? trainer : stragglerAmong(processes, /*servers=*/true);
}

std::string summarize(std::span<const Recording> processes) {
  const std::optional<std::string> straggler = findStraggler(processes);
  return fmt::format("{}\n{}{}", tableOfOps(processes.front()), tableOfProcesses(processes),
                     straggler ? *straggler + "\n" : "");
}

}  // namespace fleet::profile
