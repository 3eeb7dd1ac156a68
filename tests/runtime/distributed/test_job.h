#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/distributed/join.h"

namespace fleet::runtime {

/// Loopback endpoints that stay reserved, and jobs that run on them as threads.
class TestJob {
 public:
  using Body = std::function<void(Cluster &, const RoleMaker &)>;

  struct Member {
    RoleMaker role;
    ClusterOptions options;
  };

  /// Under servers, the trainers get no endpoints.
  TestJob(int servers, int trainers);
  ~TestJob();

  TestJob(const TestJob &) = delete;
  TestJob &operator=(const TestJob &) = delete;

  /// Has every member join, run `body` and finish. Returns what each threw, or "".
  [[nodiscard]] std::vector<std::string> run(const Body &body = {}) const;

  /// Listens on the first endpoint, as a stranger might.
  void occupyFirstPort() const;

  std::vector<std::string> endpoints;
  /// The servers and then the trainers. A test may edit them.
  std::vector<Member> members;

 private:
  std::vector<int> sockets_;
};

}  // namespace fleet::runtime
