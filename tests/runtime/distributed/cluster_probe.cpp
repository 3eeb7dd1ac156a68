// One process of a job, with its role from the environment.
//
//   cluster-probe loop    Prints "ready", then communicates until the job fails
//   cluster-probe time    Prints the median times of collectives, or of messages under servers
//   cluster-probe once    The same from one try each
//
// A second argument makes the groups hierarchical, with that many ranks counted as one host.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string>

#include "runtime/base/fail.h"
#include "runtime/distributed/cluster/message.h"
#include "runtime/distributed/join.h"

namespace fleet::runtime {
namespace {

constexpr std::array<std::size_t, 4> kSizes = {64, 100'000, 2'000'000, 16 << 20};
constexpr std::size_t kBytesPerMeasurement = 160'000'000;
/// Enough for the scheduler to spread the processes over the cores while the smallest size runs.
std::size_t maxRepeats = 4000;

/// Every trainer sends `payload` to every server, and gets as much back.
void pushAndPull(Cluster &cluster, const RoleMaker &role, std::span<const std::byte> payload,
                 Message &message) {
  const int peers = role.is_server() ? role.worker_num() : role.server_num();
  for (const bool serversSend : {false, true}) {
    for (int peer = 0; peer < peers; ++peer) {
      if (serversSend == role.is_server()) {
        MessageView sent = operandsMessage("step");
        sent.attach(payload);
        cluster.send(peer, sent);
      } else {
        cluster.receive(peer, message);
      }
    }
  }
}

/// The median time of `step`, in milliseconds.
template <typename Step>
double measure(std::size_t bytes, Step step) {
  std::vector<double> times(std::clamp<std::size_t>(kBytesPerMeasurement / bytes, 1, maxRepeats));
  for (double &time : times) {
    const auto begin = std::chrono::steady_clock::now();
    step();
    time =
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - begin).count();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void timeMessages(Cluster &cluster, const RoleMaker &role) {
  Message message;
  for (const std::size_t size : kSizes) {
    const std::vector<std::byte> payload(size);
    fmt::print("{:<14}{:>9} B {:8.3f} ms\n", "push and pull", size,
               measure(size, [&] { pushAndPull(cluster, role, payload, message); }));
  }
}

/// Prints the time of `step` on `group` and, if there is one, on `tcp`.
template <typename Step>
void compare(std::string_view name, std::size_t bytes, Group &group, Group *tcp, Step step) {
  constexpr std::array kNames = {"alone", "shared memory", "TCP", "hierarchical"};
  const double time = measure(bytes, [&] { step(group); });
  fmt::print("{:<14}{:>9} B   {} {:8.4f} ms", name, bytes,
             kNames.at(static_cast<std::size_t>(group.transport())), time);
  if (tcp != nullptr) {
    const double tcpTime = measure(bytes, [&] { step(*tcp); });
    fmt::print("    TCP {:8.4f} ms {:6.1f}x", tcpTime, tcpTime / time);
  }
  fmt::print("\n");
}

void timeCollectives(Group &group, Group *tcp) {
  for (const std::size_t size : kSizes) {
    std::vector<float> values(size / sizeof(float));
    compare("all-reduce", size, group, tcp,
            [&](Group &timed) { timed.allReduce(values, Reduction::Sum); });
  }
  const std::array<std::byte, 16> mine{};
  const std::vector<std::size_t> sizes(group.size(), mine.size());
  std::vector<std::byte> all(mine.size() * group.size());
  compare("all-gather", mine.size(), group, tcp,
          [&](Group &timed) { timed.allGather(mine, sizes, all); });
}

/// A second job of the same trainers, over TCP. Its ranks are reversed, so that its control
/// service has a port of its own.
std::unique_ptr<Cluster> joinOverTcp(const RoleMaker &role, ClusterOptions options) {
  options.sharedMemory = false;
  const std::vector<std::string> &endpoints = role.get_trainer_endpoints();
  return joinCluster(
      UserDefinedRoleMaker({.current_id = role.worker_num() - 1 - role.worker_index(),
                            .worker_endpoints = {endpoints.rbegin(), endpoints.rend()}}),
      options);
}

void time(Cluster &cluster, const RoleMaker &role, const ClusterOptions &options) {
  Group &group = cluster.group();
  if (role.server_num() > 0) {
    timeMessages(cluster, role);
  } else if (group.size() == 1 || group.transport() == Transport::Tcp) {
    timeCollectives(group, nullptr);
  } else {
    const std::unique_ptr<Cluster> tcp = joinOverTcp(role, options);
    timeCollectives(group, &tcp->group());
    tcp->finish();
  }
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

void run(std::span<char *const> arguments) {
  const std::string_view mode = arguments.empty() ? "" : arguments[0];
  const long ranksPerHost = arguments.size() == 2 ? std::strtol(arguments[1], nullptr, 10) : 1;
  if ((mode != "loop" && mode != "time" && mode != "once") || arguments.size() > 2 ||
      ranksPerHost < 1) {
    fail("usage: cluster-probe loop|time|once [RANKS_PER_HOST]");
  }
  if (mode == "once") maxRepeats = 1;
  const PaddleCloudRoleMaker role;
  ClusterOptions options = clusterOptionsFromEnvironment();
  if (arguments.size() == 2) {
    options.hierarchical = true;
    options.host = std::to_string(role.worker_index() / ranksPerHost);
  }
  const std::unique_ptr<Cluster> cluster = joinCluster(role, options);
  if (mode == "loop") loop(*cluster, role);
  time(*cluster, role, options);
  cluster->finish();
}

}  // namespace
}  // namespace fleet::runtime

int main(int argc, char **argv) {
  try {
    fleet::runtime::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
