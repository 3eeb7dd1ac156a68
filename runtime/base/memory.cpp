#include "runtime/base/memory.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <map>
#include <new>
#include <string>

namespace fleet {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kCheckedStep = std::uint64_t{16} << 20;

/// The names of the memory controller's files in one version of cgroups.
struct CgroupFiles {
  const char *mount, *limit, *anonymous, *shared;
};

constexpr CgroupFiles kCgroupV1{"sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss",
                                "total_shmem"};
constexpr CgroupFiles kCgroupV2{"sys/fs/cgroup", "memory.max", "anon", "shmem"};

/// Reads lines of a name and a number.
std::map<std::string, std::uint64_t> readCounters(const fs::path &file) {
  std::map<std::string, std::uint64_t> counters;
  std::ifstream in(file);
  for (std::string name, unit; in >> name >> counters[name];) std::getline(in, unit);
  return counters;
}

std::uint64_t mebibytes(std::uint64_t bytes) { return (bytes >> 20) + (bytes % (1 << 20) != 0); }

}  // namespace

MemoryLimits memoryLimits(const fs::path &root) {
  constexpr auto kUnknown = std::numeric_limits<std::uint64_t>::max();
  auto host = readCounters(root / "proc/meminfo");
  MemoryLimits limits{kUnknown, kUnknown};
  const auto limitTo = [&](std::uint64_t size, std::uint64_t used) {
    // A margin for the kernel, and for growth between checks.
    used += std::max(size / 64, kCheckedStep);
    limits.total = std::min(limits.total, size + 1024 * host["SwapTotal:"]);
    limits.available =
        std::min(limits.available, size - std::min(used, size) + 1024 * host["SwapFree:"]);
  };
  const std::uint64_t physical = 1024 * host["MemTotal:"];
  if (physical == 0) return limits;
  limitTo(physical, 1024 * (host["AnonPages:"] + host["Shmem:"]));

  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool isV2 = line.starts_with("0::");
    if (!isV2 && line.find(":memory:") == std::string::npos) continue;
    const CgroupFiles &files = isV2 ? kCgroupV2 : kCgroupV1;
    for (fs::path group = line.substr(line.find(":/") + 2);; group = group.parent_path()) {
      const fs::path folder = root / files.mount / group;
      if (std::uint64_t size = 0; std::ifstream(folder / files.limit) >> size && size < physical) {
        auto use = readCounters(folder / "memory.stat");
        limitTo(size, use[files.anonymous] + use[files.shared]);
      }
      if (!group.has_relative_path()) break;
    }
  }
  return limits;
}

void requireMemory(std::string_view what, std::uint64_t more, std::uint64_t held) {
  if (more < kCheckedStep - held % kCheckedStep) return;
  const std::uint64_t available = memoryLimits().available;
  if (more <= available) return;
  throw OutOfMemory(fmt::format("out of memory: {} needs {}{} MiB, but {} MiB are available", what,
                                held > 0 ? "at least " : "", mebibytes(held + more),
                                (held + available) >> 20));
}

void failAllocation(std::string_view what, std::uint64_t bytes) {
  throw OutOfMemory(fmt::format("out of memory: {} needs {} MiB, which the system refuses", what,
                                mebibytes(bytes)));
}

void rethrowNamingMemory(std::string_view place) {
  try {
    throw;
  } catch (const OutOfMemory &error) {
    throw OutOfMemory(fmt::format("{}: {}", place, error.what()));
  } catch (const std::bad_alloc &) {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    throw OutOfMemory(
        fmt::format("{}: out of memory: the process needs more than the {} MiB that it has reached",
                    place, usage.ru_maxrss >> 10));
  }
}

}  // namespace fleet
