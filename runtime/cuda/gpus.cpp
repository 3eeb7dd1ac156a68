#include "runtime/cuda/gpus.h"

#include <charconv>
#include <numeric>
#include <ranges>

#include "runtime/base/fail.h"
#include "runtime/distributed/roles/environment_variable.h"

namespace fleet::runtime {
namespace {

EnvironmentVariable selection() { return {processEnvironment(), "FLAGS_selected_gpus"}; }

std::vector<int> firstIds(int count) {
  std::vector<int> ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

}  // namespace

std::vector<int> selectedGpus() {
  const EnvironmentVariable list = selection();
  if (!list) return firstIds(countGpus());
  std::vector<int> ids;
  for (const auto item : std::views::split(list.value(), ',')) {
    const char *end = item.data() + item.size();
    const auto [stop, error] = std::from_chars(item.data(), end, ids.emplace_back());
    if (error != std::errc() || stop != end || ids.back() < 0)
      fail("{} is not a list of GPU ids, such as 0,1", list.str());
  }
  return ids;
}

std::vector<int> selectedGpus(int count) {
  const EnvironmentVariable list = selection();
  if (!list) return firstIds(count);
  std::vector<int> ids = selectedGpus();
  if (std::ssize(ids) < count) fail("this process needs {} GPUs, but has {}", count, list.str());
  ids.resize(count);
  return ids;
}

}  // namespace fleet::runtime
