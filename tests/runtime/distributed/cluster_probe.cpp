// One process of a job, with its role from the environment.
//
//   cluster-probe loop    Prints "ready", then communicates until the job fails
//   cluster-probe time    Prints the median times of collectives, or of messages under servers

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <exception>

#include "runtime/distributed/join.h"
#include "runtime/fail.h"

namespace fleet::runtime {
namespace {

constexpr std::array<std::size_t, 4> kSizes = {64, 100'000, 2'000'000, 16'000'000};
constexpr std::size_t kBytesPerMeasurement = 160'000'000;
constexpr std::size_t kMaxRepeats = 500;

/// Every trainer sends `payload` to every server, and gets as much back.
void pushAndPull(Cluster &cluster, const RoleMaker &role, std::span<const std::byte> payload,
                 Message &message) {
  const int peers = role.is_server() ? role.worker_num() : role.server_num();
  for (const bool serversSend : {false, true}) {
    for (int peer = 0; peer < peers; ++peer) {
      if (serversSend == role.is_server()) {
        cluster.send(peer, "step", {&payload, 1});
      } else {
        cluster.receive(peer, message);
      }
    }
  }
}

template <typename Step>
void measure(std::string_view name, std::size_t bytes, Step step) {
  std::vector<double> times(std::clamp<std::size_t>(kBytesPerMeasurement / bytes, 1, kMaxRepeats));
  for (double &time : times) {
    const auto begin = std::chrono::steady_clock::now();
    step();
    time =
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - begin).count();
  }
  std::ranges::sort(times);
  fmt::print("{:<14}{:>9} B {:8.3f} ms\n", name, bytes, times[times.size() / 2]);
}

void time(Cluster &cluster, const RoleMaker &role) {
  Group &group = cluster.group();
  Message message;
  for (const std::size_t size : kSizes) {
    std::vector<float> values(size / sizeof(float));
    if (role.server_num() > 0) {
      measure("push and pull", size,
              [&] { pushAndPull(cluster, role, std::as_bytes(std::span(values)), message); });
    } else {
      measure("all-reduce", size, [&] { group.allReduce(values, Reduction::Sum); });
    }
  }
  const std::array<std::byte, 16> mine{};
  const std::vector<std::size_t> sizes(group.size(), mine.size());
  std::vector<std::byte> all(mine.size() * group.size());
  measure("all-gather", mine.size(), [&] { group.allGather(mine, sizes, all); });
}

[[noreturn]] void loop(Cluster &cluster, const RoleMaker &role) {
  std::fputs("ready\n", stderr);
  // More than the sockets hold, so that a stopped peer leaves writes stuck.
  std::vector<float> values(kSizes.back() / sizeof(float));
  Message message;
  while (true) {
    pushAndPull(cluster, role, std::as_bytes(std::span(values)), message);
    cluster.group().allReduce(values, Reduction::Sum);
  }
}

void run(std::string_view mode) {
  if (mode != "loop" && mode != "time") fail("usage: cluster-probe loop|time");
  const PaddleCloudRoleMaker role;
  const std::unique_ptr<Cluster> cluster = joinCluster(role, clusterOptionsFromEnvironment());
  if (mode == "loop") loop(*cluster, role);
  time(*cluster, role);
  cluster->finish();
}

}  // namespace
}  // namespace fleet::runtime

int main(int argc, char **argv) {
  try {
    fleet::runtime::run(argc == 2 ? argv[1] : "");
    return 0;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
