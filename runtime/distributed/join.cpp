#include "runtime/distributed/join.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <map>
#include <numeric>
#include <optional>

#include "runtime/base/fail.h"
#include "runtime/distributed/cluster/message_order.h"
#include "runtime/distributed/cluster/ring.h"
#include "runtime/distributed/collectives/groups.h"
#include "runtime/distributed/collectives/transport.h"
#include "runtime/distributed/connections/handshake.h"
#include "runtime/distributed/connections/network.h"
#include "runtime/distributed/control/control_client.h"
#include "runtime/distributed/control/coordinator.h"
#include "runtime/distributed/links.h"
#include "runtime/distributed/roles/environment_variable.h"
#include "runtime/distributed/roles/say.h"

namespace fleet::runtime {
namespace {

/// How long a process that cannot join stays to say why.
constexpr std::chrono::seconds kDeclinePatience{5};

/// How long a dropped connection has to resume. It is also how long a death takes to be noticed.
constexpr std::chrono::seconds kLoopbackGrace{1};
constexpr std::chrono::seconds kRemoteGrace{5};

constexpr int kMaxMessageMegabytes = 1 << 30;

class LocalCluster final : public Cluster {
 public:
  explicit LocalCluster(const ClusterOptions &options) : interrupt_(options.interrupt) {}

  [[nodiscard]] Group &group() override { return *group_; }
  void openRing(unsigned /*number*/, std::vector<int> /*ranks*/) override {}
  [[nodiscard]] Ring *ring(unsigned /*number*/) override { return nullptr; }
  [[nodiscard]] std::int64_t collectiveBytes() const override { return 0; }

  void send(int peer, const MessageView & /*message*/) override {
    fail("the job has no server {}", peer);
  }

  std::optional<int> poll(const Wanted & /*wanted*/, Message & /*message*/) override { return {}; }

  std::optional<int> await(const Wanted & /*wanted*/, std::optional<int> needed,
                           Message & /*message*/) override {
    if (needed) fail("the job has no server {}", *needed);
    return {};
  }

  std::vector<Share> share(std::string_view /*topic*/, Audience /*audience*/, std::string value,
                           bool /*inBackground*/) override {
    check();
    std::vector<Share> shares;
    shares.push_back({.value = std::move(value)});
    return shares;
  }

  void tolerateLoss(bool /*isAllowed*/) override { check(); }
  void retire() override { check(); }

  bool isInterrupted() override {
    if (interrupt_ != nullptr && *interrupt_) interrupted_ = true;
    return interrupted_;
  }

  void check() override { monitor_.check(); }
  void finish() override { check(); }

  void abort(std::string_view reason) noexcept override {
    monitor_.fail(fmt::format("trainer 0 failed: {}", reason));
  }

 private:
  const std::atomic<bool> *interrupt_;
  std::atomic<bool> interrupted_ = false;
  Monitor monitor_;
  std::unique_ptr<ClosableGroup> group_ = makeSoloGroup(monitor_);
};

/// This process's own endpoint. Trainers need not have one under servers.
std::optional<Endpoint> ownEndpoint(const RoleMaker &role) {
  const auto &list = role.is_server() ? role.get_pserver_endpoints() : role.get_trainer_endpoints();
  if (list.empty()) return std::nullopt;
  return Endpoint::parse(list[role.worker_index()]);
}

/// An endpoint of the job that is not on loopback.
std::optional<std::string> remoteEndpoint(const RoleMaker &role) {
  for (const auto *list : {&role.get_pserver_endpoints(), &role.get_trainer_endpoints()}) {
    for (const std::string &endpoint : *list) {
      if (!Endpoint::parse(endpoint).isLoopback()) return endpoint;
    }
  }
  return std::nullopt;
}

class NetworkCluster final : public Cluster {
 public:
  NetworkCluster(const RoleMaker &role, const wire::Hello &hello, const ClusterOptions &options) {
    const bool isHost = fromWire(hello.process()) == hostOf(hello);
    const bool listens = isHost || (role.is_server() && !hello.has_failure());
    network_ = std::make_unique<Network>(
        listens ? ownEndpoint(role) : std::nullopt, options.access.tls,
        StreamConnector::Options{.self = fromWire(hello.process()),
                                 .token = options.access.token,
                                 .grace = remoteEndpoint(role) ? kRemoteGrace : kLoopbackGrace,
                                 .maxBacklog = options.maxMessageBytes});
    StreamConnector &connector = network_->connector();
    control_ = std::make_shared<ControlClient>(connector, hello, options);
    links_ =
        std::make_unique<Links>(*control_, role.is_server() ? role.worker_num() : role.server_num(),
                                options.maxMessageBytes);
    options_ = options;
    if (isHost)
      coordinator_ = std::make_unique<Coordinator>(hello, options, control_->monitor(), connector);
    connector.onCall(std::bind_front(&NetworkCluster::accept, this));
    network_->start([this] {
      if (coordinator_) coordinator_->tick();
      control_->tick();
    });
  }

  ~NetworkCluster() override { abort("it left the job without finishing"); }

  NetworkCluster(const NetworkCluster &) = delete;
  NetworkCluster &operator=(const NetworkCluster &) = delete;

  /// Waits for the other processes and connects to them.
  void join(const RoleMaker &role) {
    control_->awaitStart();
    peers_ = role.is_server() ? role.worker_num() : role.server_num();
    if (!(options_.recordOrder + options_.replayOrder).empty())
      order_.emplace(options_, control_->self());
    const std::vector<std::string> &servers = role.get_pserver_endpoints();
    network_->synchronize([&] {
      for (int server = 0; role.is_worker() && server < role.server_num(); ++server) {
        links_->connect(network_->connector(), server, routeTo(servers[server], options_));
      }
    });

    const int size = role.is_server() ? role.server_num() : role.worker_num();
    if (size == 1) {
      group_ = makeSoloGroup(control_->monitor());
    } else {
      const std::optional<Endpoint> own = ownEndpoint(role);
      address_ = own ? own->host : localAddressToward(Endpoint::parse(servers[0]));
      std::vector<int> everyone(size);
      std::iota(everyone.begin(), everyone.end(), 0);
      group_ = connectGroup(control_, {control_->self(), everyone}, options_, address_);
      if (options_.access.tls && group_->rank() == 0 &&
          group_->transport() != Transport::SharedMemory) {
        say("the {}' collectives use TCP, which TLS does not cover: they are not encrypted",
            role.is_server() ? "servers" : "trainers");
      }
    }
    links_->awaitAll();
    // Without this, a quick process could finish and hang up on one that is still connecting.
    control_->barrier();
  }

  [[nodiscard]] Group &group() override { return *group_; }

  void openRing(unsigned number, std::vector<int> ranks) override {
    if (ranks.size() < 2 || std::ranges::count(ranks, group_->rank()) == 0) return;
    const Membership membership(control_->self(), std::move(ranks), number);
    rings_.try_emplace(number, connectGroup(control_, membership, options_, address_),
                       control_->monitor());
  }

  [[nodiscard]] Ring *ring(unsigned number) override {
    const auto found = rings_.find(number);
    return found == rings_.end() ? nullptr : &found->second.ring;
  }

  [[nodiscard]] std::int64_t collectiveBytes() const override {
    std::int64_t bytes = group_->bytesSent();
    for (const auto &[number, open] : rings_) bytes += open.group->bytesSent();
    return bytes;
  }

  void send(int peer, const MessageView &message) override { links_->send(peer, message); }

  std::optional<int> poll(const Wanted &wanted, Message &message) override {
    if (!order_) return links_->poll(wanted, message);
    return order_->take([&] { return links_->poll(wanted, message); },
                        [&](int peer) { awaitFrom(peer, wanted, message); }, /*waits=*/false);
  }

  std::optional<int> await(const Wanted &wanted, std::optional<int> needed,
                           Message &message) override {
    if (!order_ || needed) return links_->await(wanted, needed, message);
    return order_->take([&] { return links_->await(wanted, needed, message); },
                        [&](int peer) { awaitFrom(peer, wanted, message); }, /*waits=*/true);
  }

  std::vector<Share> share(std::string_view topic, Audience audience, std::string value,
                           bool inBackground) override {
    return control_->share(topic, audience, std::move(value), inBackground);
  }

  void tolerateLoss(bool isAllowed) override { control_->tolerateLoss(isAllowed); }
  void retire() override { control_->retire(); }
  bool isInterrupted() override { return control_->isInterrupted(); }
  void check() override { control_->monitor().check(); }

  void finish() override {
    if (order_) order_->finish();
    if (finished_) return;
    Monitor &monitor = control_->monitor();
    monitor.check();
    links_->finish();
    // The coordinator hears first, so that it can explain the closed sockets to the group.
    control_->finish();
    group_->close();
    for (const auto &[number, open] : rings_) open.group->close();
    if (coordinator_) {
      coordinator_->awaitIdle();
      monitor.check();
    }
    finished_ = true;
    monitor.fail(fmt::format("{} has already finished", control_->self().str()));
  }

  void abort(std::string_view reason) noexcept override {
    if (finished_) return;
    control_->abort(reason);
    if (coordinator_) coordinator_->awaitIdle();
  }

 private:
  struct OpenRing {
    OpenRing(std::unique_ptr<ClosableGroup> members, Monitor &monitor)
        : group(std::move(members)), ring(*group, monitor) {}

    std::unique_ptr<ClosableGroup> group;
    Ring ring;
  };

  void awaitFrom(int peer, const Wanted &wanted, Message &message) {
    if (peer >= peers_) fail("the recorded order names peer {}, but there are {}", peer, peers_);
    const auto isDue = [&](int from, std::size_t position, const Message &each) {
      return from == peer && wanted(from, position, each);
    };
    links_->await(isDue, peer, message);
  }

  Stream::Handler accept(Service service, ProcessId peer, const std::shared_ptr<Stream> &stream) {
    if (service == Service::Control && coordinator_) return coordinator_->accept(peer, stream);
    if (service == Service::Messages && control_->self().server && !peer.server) {
      return links_->accept(peer.index, stream);
    }
    fail("{} has no such service for {}", control_->self().str(), peer.str());
  }

  ClusterOptions options_;
  std::shared_ptr<ControlClient> control_;
  std::unique_ptr<Coordinator> coordinator_;
  std::unique_ptr<Links> links_;
  std::unique_ptr<ClosableGroup> group_;
  std::string address_;  // Through which groups connect.
  std::map<unsigned, OpenRing> rings_;
  std::optional<MessageOrder> order_;
  int peers_ = 0;  // The processes of the other kind.
  std::atomic<bool> finished_ = false;
  std::unique_ptr<Network> network_;  // Destroyed first, because its thread calls the others.
};

bool isAlone(const RoleMaker &role) { return role.worker_num() + role.server_num() == 1; }

void requireDistinctServers(const std::vector<std::string> &servers) {
  for (auto server = servers.begin(); server != servers.end(); ++server) {
    const auto first = std::ranges::find(servers, *server);
    if (first == server) continue;
    fail("servers {} and {} have the same endpoint {}", first - servers.begin(),
         server - servers.begin(), *server);
  }
}

int readRestartCount(const Environment &environment) {
  const EnvironmentVariable count(environment, "FLEET_RESTART_COUNT");
  return count ? count.integer(0, std::numeric_limits<int>::max()) : 0;
}

void requireToken(const RoleMaker &role, const Access &access) {
  const std::optional<std::string> remote = remoteEndpoint(role);
  if (!remote || !access.token.empty()) return;
  fail(
      "the job needs a token, because {} is not a loopback address: set FLEET_JOB_TOKEN to the "
      "same secret in every process, such as the output of `openssl rand -hex 16`",
      *remote);
}

/// Runs until the coordinator refuses this process, which is the aim.
void decline(const RoleMaker &role, std::string_view reason,
             const std::function<ClusterOptions()> &getOptions) noexcept {
  try {
    ClusterOptions options = getOptions();
    options.startTimeout = kDeclinePatience;
    requireToken(role, options.access);
    wire::Hello hello = makeHello(role, options);
    hello.set_failure(std::string(reason.substr(0, kMaxReasonSize)));
    NetworkCluster(role, hello, options).join(role);
  } catch (const std::exception &) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace

std::unique_ptr<Cluster> joinCluster(const RoleMaker &role, const ClusterOptions &options) {
  if (isAlone(role)) return std::make_unique<LocalCluster>(options);
  requireDistinctServers(role.get_pserver_endpoints());
  requireToken(role, options.access);

  std::unique_ptr<NetworkCluster> cluster;
  try {
    cluster = std::make_unique<NetworkCluster>(role, makeHello(role, options), options);
    cluster->join(role);
  } catch (const std::exception &error) {
    if (cluster) {
      cluster->abort(error.what());
    } else {
      decline(role, error.what(), [&] { return options; });
    }
    throw;
  }
  return cluster;
}

void declineCluster(const RoleMaker &role, std::string_view reason) noexcept {
  if (isAlone(role)) return;
  // The other variables may be the very reason.
  decline(role, reason, [] {
    const Environment environment = processEnvironment();
    return ClusterOptions{.access = accessFromEnvironment(environment),
                          .restartCount = readRestartCount(environment)};
  });
}

ClusterOptions clusterOptionsFromEnvironment() {
  return clusterOptionsFromEnvironment(processEnvironment());
}

ClusterOptions clusterOptionsFromEnvironment(const Environment &environment) {
  ClusterOptions options;
  options.startTimeout = kStartTimeout.read(environment);
  options.silenceTimeout = kSilenceTimeout.read(environment);
  options.stepTimeout = kStepTimeout.read(environment);
  options.maxLostTrainers = readMaxLostTrainers(environment);
  if (const EnvironmentVariable sharing(environment, "FLEET_SHARED_MEMORY"); sharing) {
    options.sharedMemory = sharing.integer(0, 1) == 1;
  }
  if (const EnvironmentVariable limit(environment, "FLEET_MAX_MESSAGE_MB"); limit) {
    options.maxMessageBytes = static_cast<std::size_t>(limit.integer(1, kMaxMessageMegabytes))
                              << 20;
  }
  options.recordOrder = EnvironmentVariable(environment, "FLEET_RECORD_ORDER").value();
  options.replayOrder = EnvironmentVariable(environment, "FLEET_REPLAY_ORDER").value();
  if (!options.recordOrder.empty() && !options.replayOrder.empty())
    fail("FLEET_RECORD_ORDER contradicts FLEET_REPLAY_ORDER");
  if (const EnvironmentVariable fixed(environment, "FLEET_FIXED_ORDER"); fixed)
    options.fixedOrder = fixed.integer(0, 1) == 1;
  options.statusFilePrefix = EnvironmentVariable(environment, "FLEET_NOTES").value();
  options.access = accessFromEnvironment(environment);
  options.restartCount = readRestartCount(environment);
  return options;
}

}  // namespace fleet::runtime
