#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/distributed/cluster/cluster.h"
#include "runtime/distributed/connections/stream_connector.h"
#include "runtime/distributed/connections/wire.pb.h"
#include "runtime/distributed/control/heartbeat_tracker.h"
#include "runtime/distributed/roles/monitor.h"
#include "runtime/distributed/roles/process_id.h"
#include "runtime/distributed/roles/timeout.h"

namespace fleet::runtime {

/// A job's control service: it admits the processes, holds their barriers and shared keys, and
/// alone decides that one of them is dead or stuck, or that all wait for each other. Every method
/// but awaitIdle() runs on the network's thread.
class Coordinator {
 public:
  /// `host` is the hello of the process in which the coordinator runs. `monitor` and `connector`
  /// belong to that process.
  Coordinator(wire::Hello host, const ClusterOptions &options, Monitor &monitor,
              const StreamConnector &connector);

  [[nodiscard]] Stream::Handler accept(ProcessId peer, const std::shared_ptr<Stream> &stream);
  void tick();

  /// Waits until the job has finished or failed, and every live process knows.
  void awaitIdle();

 private:
  struct Client {
    std::shared_ptr<Stream> stream;
    Timeout silence;
    ProcessId id;
    std::string origin;
    HeartbeatTracker tracker;
    std::size_t held = 0;  ///< The memory taken by the client's entries, pending gets and shares.
    bool greeted = false;
    bool admitted = false;
    bool arrived = false;
    /// False once the client has closed its stream or been given up for dead.
    bool listening = true;
    bool finished = false;
    bool toleratesLoss = false;
    bool retired = false;
    std::optional<std::string> loss;  ///< Why the job goes on without this trainer.

    [[nodiscard]] bool active() const { return !finished && !loss; }
  };

  /// Identifies a share: whether the servers take part, and the topic's name.
  using Topic = std::pair<bool, std::string>;
  using Round = std::map<ProcessId, std::string>;

  void handle(Client &client, Frame &frame);
  void handlePiece(Client &client, std::size_t size);
  void blame(const Client &client, const std::string &error);
  void requireRoom(const Client &client, std::size_t bytes) const;
  void greet(Client &client, const wire::Hello &hello);
  [[nodiscard]] std::optional<std::string> findRefusal(const wire::Hello &hello) const;
  void arrive(Client &client);
  void put(Client &client, const wire::Entry &entry);
  void get(Client &client, const std::string &key);
  void noteBrokenLink(ProcessId reporter, ProcessId peer);
  void share(Client &client, const wire::Topic &topic, Frame &value);
  /// Hands out a share's values if all have arrived. Returns whether the round is over.
  bool completeShare(const Topic &topic, Round &round);
  void completeShares();
  void tolerateLoss(Client &client, bool isAllowed);
  static void acknowledge(const Client &client);
  void interrupt();
  void finish(Client &client);
  [[nodiscard]] bool canSpare(const Client &client) const;
  /// Goes on without a process that is gone, or else fails the job.
  void lose(Client &client, const std::string &reason);
  void disconnect(Client &client);

  void checkSilence();
  void checkBrokenLinks();
  void checkSaves();
  void checkProgress();
  void checkStepTimeout(const std::vector<Client *> &waiting, std::vector<Client *> busy);
  void checkIdle();
  void failJob(const std::string &reason, bool isPeerError = false);
  void broadcast(const wire::Notice &notice);

  [[nodiscard]] int processCount() const;
  [[nodiscard]] bool over() const;
  [[nodiscard]] std::string describeAbsent() const;

  wire::Hello host_;
  Monitor &monitor_;
  const StreamConnector &connector_;
  int maxLostTrainers_;
  std::chrono::milliseconds stepTimeout_;
  std::size_t maxBytes_;
  std::string_view tlsHint_;
  Timeout start_;
  /// This timeout never ticks: clients and broken links start from copies of it.
  Timeout silence_;
  Timeout linger_;

  std::list<Client> clients_;
  std::map<ProcessId, Client *> members_;
  /// Broken connections, by reporter and peer, for which no cause is known yet.
  std::map<std::pair<ProcessId, ProcessId>, Timeout> brokenLinks_;
  std::map<std::string, std::string> entries_;
  std::multimap<std::string, Client *> readers_;
  std::map<Topic, Round> rounds_;
  std::optional<std::string> failure_;
  int greeted_ = 0;
  int arrived_ = 0;
  int finished_ = 0;
  int lost_ = 0;
  bool interrupted_ = false;
  bool started_ = false;

  bool idle_ = false;  ///< Guarded by the monitor.
};

}  // namespace fleet::runtime
