#pragma once

#include <array>
#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include "runtime/distributed/cluster/message.h"
#include "runtime/distributed/join.h"

namespace fleet::runtime {

inline constexpr std::array kTransports = {Transport::SharedMemory, Transport::Tcp,
                                           Transport::Hierarchical};

/// Names a transport in the names and messages of tests.
void PrintTo(Transport transport, std::ostream *out);

void sendParts(Cluster &cluster, int peer, std::string_view tag,
               const std::vector<std::string> &parts);

/// Loopback endpoints that stay reserved, and jobs that run on them as threads.
class TestJob {
 public:
  using Body = std::function<void(Cluster &, const RoleMaker &)>;

  struct Member {
    RoleMaker role;
    ClusterOptions options;
  };

  /// Under servers, the trainers get no endpoints. A hierarchical job has its even ranks on one
  /// host and its odd ranks on another, so only its groups of three or more are hierarchical.
  TestJob(int servers, int trainers, Transport transport = Transport::SharedMemory);
  ~TestJob();

  TestJob(const TestJob &) = delete;
  TestJob &operator=(const TestJob &) = delete;

  /// Has every member join, run `body` and finish. Returns what each threw, or "".
  [[nodiscard]] std::vector<std::string> run(const Body &body = {}) const;

  /// Puts each member on the host named by its letter, as in "aab".
  void placeOn(std::string_view hosts);

  /// Listens on the first endpoint, as a stranger might.
  void occupyFirstPort() const;

  std::vector<std::string> endpoints;
  /// The servers and then the trainers. A test may edit them.
  std::vector<Member> members;

 private:
  std::vector<int> sockets_;
};

}  // namespace fleet::runtime
