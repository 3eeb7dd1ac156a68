#include "runtime/profile/trace.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/profile/summary.h"

namespace fleet::profile {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array<const char *, Kind_ARRAYSIZE> kKinds = {"compute", "data", "peers", "aside"};

Json opsOf(const Timeline &device) {
  Json ops = Json::array();
  for (const Row &row : device.rows()) {
    if (row.calls() == 0) continue;
    ops.push_back({{"op", row.name()},
                   {"result", row.shape()},
                   {"source", row.source()},
                   {"kind", kKinds.at(row.kind())},
                   {"calls", row.calls()},
                   {"ms_per_step", millisecondsPerStep(row, device)},
                   {"flops", row.flops()},
                   {"bytes", row.bytes()}});
  }
  return ops;
}

Json totalsOf(const Recording &process) {
  const Memory &memory = process.memory();
  Json totals = {{"name", nameOf(process)},
                 {"clock_offset_ns", process.offset()},
                 {"peak_bytes",
                  {{"parameters", memory.parameters()},
                   {"state", memory.state()},
                   {"activations", memory.activations()},
                   {"scratch", memory.scratch()},
                   {"tables", memory.tables()},
                   {"resident", memory.resident()}}},
                 {"devices", Json::array()}};
  const Split split = splitOf(process);
  for (std::size_t kind = 0; kind < split.size(); ++kind)
    totals["ms_per_step"][kKinds.at(kind)] = split.at(kind);
  for (const Timeline &device : process.devices())
    totals["devices"].push_back({{"steps", device.steps()}, {"ops", opsOf(device)}});
  return totals;
}

/// When the first call of the trace began, on the common clock.
std::int64_t startOf(std::span<const Recording> processes) {
  std::int64_t start = std::numeric_limits<std::int64_t>::max();
  for (const Recording &process : processes) {
    for (const Timeline &device : process.devices()) {
      for (const std::int64_t begin : device.call_begins())
        start = std::min(start, begin + process.offset());
    }
  }
  return start;
}

}  // namespace

void requireTraceable(const std::filesystem::path &file) {
  if (std::filesystem::is_directory(file) || !file.has_filename())
    fail("the profile's path names a folder, {}, and not a file", file.string());
  requireWritableDirectory(std::filesystem::absolute(file).parent_path());
}

std::string fileFromEnvironment() {
  const char *file = std::getenv("FLEET_PROFILE");
  return file != nullptr ? file : "";
}

void show(std::span<const Recording> processes, const std::filesystem::path &file,
          std::FILE *tables) {
  if (processes.empty()) return;
  fmt::print(tables, "\n{}", summarize(processes));
  const std::int64_t start = startOf(processes);
  const auto microseconds = [](std::int64_t nanos) { return static_cast<double>(nanos) / 1e3; };
  Json events = Json::array();
  Json totals = Json::array();
  int pid = 0;
  int tid = 0;
  for (const Recording &process : processes) {
    totals.push_back(totalsOf(process));
    events.push_back({{"ph", "M"},
                      {"name", "process_name"},
                      {"pid", ++pid},
                      {"args", {{"name", nameOf(process)}}}});
    for (int number = 0; const Timeline &device : process.devices()) {
      events.push_back({{"ph", "M"},
                        {"name", "thread_name"},
                        {"pid", pid},
                        {"tid", ++tid},
                        {"args", {{"name", fmt::format("device {}", number++)}}}});
      for (int call = 0; call < device.call_rows_size(); ++call) {
        const Row &row = device.rows(static_cast<int>(device.call_rows(call)));
        events.push_back({{"ph", "X"},
                          {"name", row.name()},
                          {"cat", kKinds.at(row.kind())},
                          {"pid", pid},
                          {"tid", tid},
                          {"ts", microseconds(device.call_begins(call) + process.offset() - start)},
                          {"dur", microseconds(device.call_nanos(call))},
                          {"args", {{"result", row.shape()}, {"source", row.source()}}}});
      }
    }
  }
  Json trace = {{"otherData", {{"processes", std::move(totals)}}},
                {"traceEvents", std::move(events)}};
  if (const auto straggler = findStraggler(processes)) trace["otherData"]["straggler"] = *straggler;
  requireTraceable(file);
  writeFile(file, trace.dump());
  fmt::print(tables, "the trace is in {}\n", file.string());
}

}  // namespace fleet::profile
