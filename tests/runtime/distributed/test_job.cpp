#include "tests/runtime/distributed/test_job.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "runtime/base/fail.h"

namespace fleet::runtime {

void PrintTo(Transport transport, std::ostream *out) {
  constexpr std::array kNames = {"None", "SharedMemory", "Tcp", "Hierarchical"};
  *out << kNames.at(static_cast<std::size_t>(transport));
}

void sendParts(Cluster &cluster, int peer, std::string_view tag,
               const std::vector<std::string> &parts) {
  MessageView message = operandsMessage(tag);
  for (const std::string &part : parts) message.attach(part);
  cluster.send(peer, message);
}

TestJob::TestJob(int servers, int trainers, Transport transport) {
  for (int i = 0; i < (servers > 0 ? servers : trainers); ++i) {
    const int fd = sockets_.emplace_back(socket(AF_INET, SOCK_STREAM, 0));
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {.s_addr = htonl(INADDR_LOOPBACK)}};
    auto *generic = reinterpret_cast<sockaddr *>(&address);
    socklen_t size = sizeof address;
    const int on = 1;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(fd, generic, size) != 0 || getsockname(fd, generic, &size) != 0) {
      fail("cannot reserve a port");
    }
    endpoints.push_back(fmt::format("127.0.0.1:{}", ntohs(address.sin_port)));
  }

  RoleDescription job{.worker_num = trainers};
  (servers > 0 ? job.server_endpoints : job.worker_endpoints) = endpoints;
  for (int i = 0; i < servers + trainers; ++i) {
    job.role = i < servers ? Role::Server : Role::Worker;
    job.current_id = i < servers ? i : i - servers;
    ClusterOptions options{.fingerprint = "abc",
                           .sharedMemory = transport != Transport::Tcp,
                           .hierarchical = transport == Transport::Hierarchical};
    if (options.hierarchical) options.host = std::to_string(job.current_id % 2);
    members.push_back({.role = UserDefinedRoleMaker(job), .options = options});
  }
}

TestJob::~TestJob() {
  for (const int fd : sockets_) close(fd);
}

std::vector<std::string> TestJob::run(const Body &body) const {
  std::vector<std::string> errors(members.size());
  std::vector<std::thread> threads;
  threads.reserve(members.size());
  for (std::size_t i = 0; i < members.size(); ++i) {
    threads.emplace_back([&, i] {
      try {
        const std::unique_ptr<Cluster> cluster = joinCluster(members[i].role, members[i].options);
        if (body) body(*cluster, members[i].role);
        cluster->finish();
      } catch (const Error &error) {
        errors[i] = error.what();
      }
    });
  }
  for (std::thread &thread : threads) thread.join();
  return errors;
}

void TestJob::placeOn(std::string_view hosts) {
  for (std::size_t i = 0; i < members.size(); ++i) members[i].options.host = hosts.substr(i, 1);
}

void TestJob::occupyFirstPort() const {
  if (listen(sockets_.front(), 1) != 0) fail("cannot listen");
}

}  // namespace fleet::runtime
