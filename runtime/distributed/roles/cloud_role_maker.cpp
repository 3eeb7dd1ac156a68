// Reads a role from either family of Paddle's variables: those of Paddle's fleet, which list
// endpoints, and fluid_benchmark's, which list hosts that share one port.

#include <algorithm>
#include <utility>

#include "fleet/role_maker.h"
#include "runtime/base/fail.h"
#include "runtime/distributed/roles/endpoint.h"
#include "runtime/distributed/roles/environment_variable.h"

namespace fleet {
namespace {

using runtime::EnvironmentVariable;
using runtime::kMaxPort;

constexpr int kMaxTrainers = 1 << 20;
constexpr int kDefaultSharedPort = 6174;
constexpr const char *kLoneCollectiveEndpoint = "127.0.0.1:6170";

[[noreturn]] void contradiction(const EnvironmentVariable &one, const EnvironmentVariable &other) {
  fail("environment variable {} contradicts {}", one.str(), other.str());
}

/// The endpoints of one role, and the variable that gave them.
struct EndpointList {
  EnvironmentVariable source;
  std::vector<std::string> endpoints;
  bool sharedPort = false;

  [[nodiscard]] int size() const { return static_cast<int>(endpoints.size()); }

  /// The first position of `endpoint`, which was read from the variables described by `origin`.
  [[nodiscard]] int indexOf(const std::string &endpoint, std::string_view origin) const {
    const auto found = std::ranges::find(endpoints, endpoint);
    if (found == endpoints.end()) {
      fail("this process's endpoint {}, from {}, is not in {}", endpoint, origin, source.str());
    }
    return static_cast<int>(found - endpoints.begin());
  }
};

class RoleReader {
 public:
  explicit RoleReader(const Environment &environment)
      : environment_(environment),
        role_(synonyms("TRAINING_ROLE", "PADDLE_TRAINING_ROLE")),
        trainerCount_(trainerCount()),
        trainerId_(get("PADDLE_TRAINER_ID")),
        servers_(list("PADDLE_PSERVERS_IP_PORT_LIST", "PADDLE_PSERVER_IPS")) {
    if (role_ && role_.value() != "TRAINER" && role_.value() != "PSERVER") {
      fail("environment variable {} is neither TRAINER nor PSERVER", role_.str());
    }
  }

  [[nodiscard]] bool hasServers() const { return !servers_.endpoints.empty(); }

  [[nodiscard]] RoleDescription read(UpdateMethod method) const {
    switch (method) {
      case UpdateMethod::Local:
        return alone("local training");
      case UpdateMethod::PServer:
        if (!hasServers()) {
          fail(
              "training under parameter servers needs the environment variable "
              "PADDLE_PSERVERS_IP_PORT_LIST or PADDLE_PSERVER_IPS, and neither is set");
        }
        return underServers();
      case UpdateMethod::Collective: {
        refuseServers("collective training");
        // Paddle's collective jobs have the role TRAINER too.
        if (!trainers().source) requireServersOfRole();
        RoleDescription job = withoutServers();
        if (job.worker_endpoints.empty()) job.worker_endpoints = {kLoneCollectiveEndpoint};
        return job;
      }
      case UpdateMethod::Auto:
        break;
    }
    requireServersOfRole();
    return hasServers() ? underServers() : withoutServers();
  }

  /// Throws if the process has been given a role, which implies servers, but no list of servers.
  void requireServersOfRole() const {
    if (!role_ || hasServers()) return;
    get(role_.name() == "TRAINING_ROLE" ? "PADDLE_PSERVERS_IP_PORT_LIST" : "PADDLE_PSERVER_IPS")
        .requireFor(role_);
  }

  /// The role of a process that must be the only one, because the program asks for `mode`.
  [[nodiscard]] RoleDescription alone(std::string_view mode) const {
    refuseServers(mode);
    RoleDescription job = withoutServers();
    if (job.worker_num > 1) {
      fail("the program asks for {}, but {} describes a collective job of {} trainers", mode,
           trainers().source.str(), job.worker_num);
    }
    return job;
  }

 private:
  [[nodiscard]] EnvironmentVariable get(std::string_view name) const {
    return {environment_, name};
  }

  /// Whichever of two names for the same thing is set. If both are, they must agree.
  [[nodiscard]] EnvironmentVariable synonyms(std::string_view name,
                                             std::string_view olderName) const {
    const EnvironmentVariable newer = get(name);
    const EnvironmentVariable older = get(olderName);
    if (newer && older && newer.value() != older.value()) contradiction(newer, older);
    const bool olderFamily = get("PADDLE_PSERVER_IPS") && !newer;
    return older || olderFamily ? older : newer;
  }

  /// PaddleCloud and Paddle's elastic launcher list hosts in PADDLE_TRAINERS, beside the count or
  /// the endpoints.
  [[nodiscard]] EnvironmentVariable trainerCount() const {
    EnvironmentVariable count = get("PADDLE_TRAINERS_NUM");
    const bool listsHosts =
        get("PADDLE_TRAINERS").value().find_first_not_of("0123456789") != std::string::npos;
    if (listsHosts && (count || get("PADDLE_TRAINER_ENDPOINTS"))) return count;
    return synonyms("PADDLE_TRAINERS_NUM", "PADDLE_TRAINERS");
  }

  [[nodiscard]] std::string sharedPortSuffix() const {
    const EnvironmentVariable port = get("PADDLE_PSERVER_PORT");
    return fmt::format(":{}", port ? port.integer(1, kMaxPort) : kDefaultSharedPort);
  }

  [[nodiscard]] EndpointList list(std::string_view endpointsName,
                                  std::string_view hostsName) const {
    const EnvironmentVariable endpoints = get(endpointsName);
    const EnvironmentVariable hosts = get(hostsName);
    EndpointList newer{.source = endpoints, .endpoints = endpoints.endpoints()};
    if (!hosts) return newer;
    EndpointList older{
        .source = hosts, .endpoints = hosts.endpoints(sharedPortSuffix()), .sharedPort = true};
    if (!endpoints) return older;
    if (newer.endpoints != older.endpoints) contradiction(endpoints, hosts);
    return newer;
  }

  [[nodiscard]] EndpointList trainers() const {
    return list("PADDLE_TRAINER_ENDPOINTS", "PADDLE_TRAINER_IPS");
  }

  void refuseServers(std::string_view mode) const {
    if (!hasServers()) return;
    fail("the program asks for {}, but {} describes a job with parameter servers", mode,
         servers_.source.str());
  }

  [[nodiscard]] int trainerIdBelow(int count, const EnvironmentVariable &countSource) const {
    const int id = trainerId_ ? trainerId_.integer(0, kMaxTrainers) : 0;
    if (id >= count) {
      fail("environment variable {} is out of range: {} gives ids from 0 to {}", trainerId_.str(),
           countSource.str(), count - 1);
    }
    return id;
  }

  [[nodiscard]] int serverId() const {
    const EnvironmentVariable host = get(servers_.sharedPort ? "PADDLE_CURRENT_IP" : "POD_IP");
    host.requireFor(role_);
    if (servers_.sharedPort) return servers_.indexOf(host.value() + sharedPortSuffix(), host.str());
    const EnvironmentVariable port = get("PADDLE_PORT");
    port.requireFor(role_);
    return servers_.indexOf(fmt::format("{}:{}", host.value(), port.integer(1, kMaxPort)),
                            fmt::format("{} and {}", host.str(), port.str()));
  }

  [[nodiscard]] RoleDescription underServers() const {
    role_.requireFor(servers_.source);
    trainerCount_.requireFor(servers_.source);
    const EnvironmentVariable trainerEndpoints = get("PADDLE_TRAINER_ENDPOINTS");
    RoleDescription job{.server_endpoints = servers_.endpoints,
                        .worker_endpoints = trainerEndpoints.endpoints(),
                        .worker_num = trainerCount_.integer(1, kMaxTrainers)};
    if (trainerEndpoints && std::cmp_not_equal(job.worker_endpoints.size(), job.worker_num)) {
      contradiction(trainerCount_, trainerEndpoints);
    }
    if (role_.value() == "PSERVER") {
      job.role = Role::Server;
      job.current_id = serverId();
    } else {
      if (!servers_.sharedPort) trainerId_.requireFor(role_);
      job.current_id = trainerIdBelow(job.worker_num, trainerCount_);
    }
    return job;
  }

  /// The id that PADDLE_TRAINER_ID or this process's own address gives. Both must agree.
  [[nodiscard]] int collectiveId(const EndpointList &peers) const {
    const int id = trainerIdBelow(peers.size(), peers.source);
    const EnvironmentVariable own =
        get(peers.sharedPort ? "PADDLE_CURRENT_IP" : "PADDLE_CURRENT_ENDPOINT");
    if (!own) return id;
    const std::string endpoint = own.value() + (peers.sharedPort ? sharedPortSuffix() : "");
    const int position = peers.indexOf(endpoint, own.str());
    if (!trainerId_) return position;
    if (peers.endpoints[id] != endpoint) {
      fail("environment variable {} contradicts {}, which is trainer {} in {}", trainerId_.str(),
           own.str(), position, peers.source.str());
    }
    return id;
  }

  [[nodiscard]] RoleDescription withoutServers() const {
    if (role_.value() == "PSERVER") requireServersOfRole();
    const EndpointList peers = trainers();
    const int count = trainerCount_ ? trainerCount_.integer(1, kMaxTrainers) : 0;
    if (peers.source) {
      if (trainerCount_ && count != peers.size()) contradiction(trainerCount_, peers.source);
      return {.current_id = collectiveId(peers),
              .worker_endpoints = peers.endpoints,
              .worker_num = peers.size()};
    }
    if (count > 1 || (trainerId_ && trainerId_.integer(0, kMaxTrainers) > 0)) {
      fail(
          "environment variable {} implies several trainers, but none of "
          "PADDLE_TRAINER_ENDPOINTS, PADDLE_TRAINER_IPS, PADDLE_PSERVERS_IP_PORT_LIST and "
          "PADDLE_PSERVER_IPS is set",
          (count > 1 ? trainerCount_ : trainerId_).str());
    }
    return {.worker_num = 1};
  }

  const Environment &environment_;
  EnvironmentVariable role_;
  EnvironmentVariable trainerCount_;
  EnvironmentVariable trainerId_;
  EndpointList servers_;
};

RoleDescription readRole(bool collective, const Environment &environment) {
  const RoleReader reader(environment);
  if (collective) return reader.read(UpdateMethod::Collective);
  reader.requireServersOfRole();
  return reader.hasServers() ? reader.read(UpdateMethod::PServer)
                             : reader.alone("is_collective = false");
}

}  // namespace

PaddleCloudRoleMaker::PaddleCloudRoleMaker() : PaddleCloudRoleMaker(UpdateMethod::Auto) {}

PaddleCloudRoleMaker::PaddleCloudRoleMaker(const Environment &environment)
    : PaddleCloudRoleMaker(UpdateMethod::Auto, environment) {}

PaddleCloudRoleMaker::PaddleCloudRoleMaker(bool is_collective)
    : PaddleCloudRoleMaker(is_collective, runtime::processEnvironment()) {}

PaddleCloudRoleMaker::PaddleCloudRoleMaker(bool is_collective, const Environment &environment)
    : RoleMaker(readRole(is_collective, environment)) {}

PaddleCloudRoleMaker::PaddleCloudRoleMaker(UpdateMethod method)
    : PaddleCloudRoleMaker(method, runtime::processEnvironment()) {}

PaddleCloudRoleMaker::PaddleCloudRoleMaker(UpdateMethod method, const Environment &environment)
    : RoleMaker(RoleReader(environment).read(method)) {}

}  // namespace fleet
