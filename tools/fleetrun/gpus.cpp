#include "tools/fleetrun/gpus.h"

#include <fmt/ranges.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "runtime/base/fail.h"
#include "runtime/cuda/gpus.h"
#include "tools/fleetrun/system.h"

namespace fleet::launch {
namespace {

constexpr const char *kVisible = "CUDA_VISIBLE_DEVICES";

/// Counts the GPUs in a child process, because the driver starts threads, which would take
/// fleetrun's signals.
int countGpusInChild() {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) fail("cannot count the GPUs: {}", lastError());
  const Descriptor reader(ends[0]);
  const pid_t child = fork();
  int count = 0;
  if (child == 0) {
    count = runtime::countGpus();
    _exit(write(ends[1], &count, sizeof count) < 0 ? 1 : 0);
  }
  close(ends[1]);
  if (child < 0) fail("cannot count the GPUs: {}", lastError());
  const bool answered = read(reader.get(), &count, sizeof count) == sizeof count;
  waitpid(child, nullptr, 0);
  if (!answered) fail("cannot count the GPUs: the driver crashed; set {}= to use none", kVisible);
  return count;
}

std::vector<Gpu> selectAmong(const std::string &visible, const std::vector<int> &ids) {
  const std::vector<std::string> names = itemsOf(visible);
  std::vector<Gpu> gpus;
  if (ids.empty() && !visible.empty()) {
    // CUDA ignores the entries from the first that names no GPU.
    const int count = std::min<int>(countGpusInChild(), names.size());
    for (int i = 0; i < count; ++i) gpus.push_back({i, names[i]});
  }
  for (const int id : ids) {
    const auto name = std::ranges::find(names, std::to_string(id));
    if (name == names.end())
      fail("--gpus names GPU {}, which is not in {}='{}'", id, kVisible, visible);
    gpus.push_back({static_cast<int>(name - names.begin()), *name});
  }
  return gpus;
}

}  // namespace

std::vector<int> parseGpuIds(std::string_view list) {
  std::vector<int> ids;
  for (const std::string &item : itemsOf(list)) {
    int id = -1;
    const char *end = item.data() + item.size();
    if (std::from_chars(item.data(), end, id).ptr != end || id < 0) {
      fail("'{}' is not a list of GPU ids such as 0,1", list);
    }
    ids.push_back(id);
  }
  return ids;
}

std::vector<Gpu> selectGpus(const std::vector<int> &ids, const Environment &inherited) {
  if (const auto visible = inherited.find(kVisible); visible != inherited.end()) {
    return selectAmong(visible->second, ids);
  }
  const int count = countGpusInChild();
  std::vector<Gpu> gpus(ids.empty() ? count : ids.size());
  for (int i = 0; i < std::ssize(gpus); ++i) {
    const int id = ids.empty() ? i : ids[i];
    // Without a driver the ids are passed on, and a worker that needs a GPU says what is missing.
    if (count > 0 && id >= count)
      fail("--gpus names GPU {}, but this host's last is {}", id, count - 1);
    gpus[i] = {id, std::to_string(id)};
  }
  return gpus;
}

std::vector<Environment> divideGpus(const std::vector<Gpu> &gpus, int workers, int hosts) {
  std::vector<Environment> variables(workers);
  const int count = gpus.size(), share = std::max(count / workers, 1);
  if (count == 0) return variables;
  if (count > workers && count % workers != 0) {
    fail("cannot divide {} GPUs evenly among {} workers; choose some with --gpus", count, workers);
  }
  std::vector<std::string> world(workers);
  for (int worker = 0; worker < workers; ++worker) {
    std::vector<int> own(share);
    for (int i = 0; i < share; ++i) own[i] = gpus[(worker * share + i) % count].position;
    for (const char *name :
         {"FLAGS_selected_gpus", "FLAGS_selected_accelerators", "PADDLE_LOCAL_DEVICE_IDS"}) {
      variables[worker][name] = fmt::to_string(fmt::join(own, ","));
    }
    world[worker] = fmt::to_string(fmt::join(own, ":"));
  }
  const std::vector<std::string> everyHost(hosts, fmt::to_string(fmt::join(world, ",")));
  const std::string all = fmt::to_string(fmt::join(everyHost, ","));
  for (Environment &own : variables) own["PADDLE_WORLD_DEVICE_IDS"] = all;
  return variables;
}

void confineToGpu(const Gpu *gpu, Environment &environment) {
  for (const char *name : {"FLAGS_selected_gpus", "FLAGS_selected_accelerators",
                           "PADDLE_LOCAL_DEVICE_IDS", "PADDLE_WORLD_DEVICE_IDS"}) {
    environment.erase(name);
  }
  environment[kVisible] = gpu ? gpu->name : "";
  if (gpu) environment["FLAGS_selected_gpus"] = "0";
}

}  // namespace fleet::launch
