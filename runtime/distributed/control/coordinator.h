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
#include "runtime/distributed/connections/switchboard.h"
#include "runtime/distributed/connections/wire.pb.h"
#include "runtime/distributed/control/activity.h"
#include "runtime/distributed/roles/monitor.h"
#include "runtime/distributed/roles/process_id.h"
#include "runtime/distributed/roles/timeout.h"

namespace fleet::runtime {

/// A job's control service: it admits the processes, holds their barriers and shared keys, and
/// alone decides that one of them is dead or stuck, or that all wait for each other. All but
/// awaitIdle() runs on the network's thread.
class Coordinator {
 public:
  /// `host` introduces the process that this runs in, and the last two are that process's.
  Coordinator(wire::Hello host, const ClusterOptions &options, Monitor &monitor,
              const Switchboard &switchboard);

  [[nodiscard]] Stream::Handler accept(ProcessId peer, const std::shared_ptr<Stream> &stream);
  void tick();

  /// Waits until the job has finished or failed, and every live process knows.
  void awaitIdle();

 private:
  struct Session {
    std::shared_ptr<Stream> stream;
    Timeout silence;
    ProcessId id;
    std::string origin;
    Activity activity;
    std::size_t held = 0;  ///< What its entries, pending gets and shares cost.
    bool greeted = false;
    bool admitted = false;
    bool arrived = false;
    bool listening = true;  ///< Neither closed nor given up for dead.
    bool finished = false;
    bool dispenses = false;
    bool retired = false;
    std::optional<std::string> loss;  ///< Why the job goes on without this trainer.

    [[nodiscard]] bool active() const { return !finished && !loss; }
  };

  /// Whether the servers take part, and the name.
  using Topic = std::pair<bool, std::string>;
  using Round = std::map<ProcessId, std::string>;

  void handle(Session &session, Frame &frame);
  void handlePiece(Session &session, std::size_t size);
  void blame(const Session &session, const std::string &error);
  void requireRoom(const Session &session, std::size_t bytes) const;
  void greet(Session &session, const wire::Hello &hello);
  [[nodiscard]] std::optional<std::string> findRefusal(const wire::Hello &hello) const;
  void arrive(Session &session);
  void put(Session &session, const wire::Entry &entry);
  void get(Session &session, const std::string &key);
  void noteBreach(ProcessId reporter, ProcessId peer);
  void share(Session &session, const wire::Topic &topic, Frame &value);
  /// Hands out the values, if all have come.
  bool settle(const Topic &topic, Round &round);
  void settleAll();
  void dispense(Session &session, bool isAllowed);
  static void acknowledge(const Session &session);
  void interrupt();
  void finish(Session &session);
  [[nodiscard]] bool canSpare(const Session &session) const;
  /// Goes on without a process that is gone, or else fails the job.
  void lose(Session &session, const std::string &reason);
  void disconnect(Session &session);

  void checkSilence();
  void checkBreaches();
  void checkSaves();
  void checkActivity();
  void checkStepTimeout(const std::vector<Session *> &waiting, std::vector<Session *> busy);
  void checkIdle();
  void failJob(const std::string &reason, bool isPeerError = false);
  void broadcast(const wire::Notice &notice);

  [[nodiscard]] int processCount() const;
  [[nodiscard]] bool over() const;
  [[nodiscard]] std::string describeAbsent() const;

  wire::Hello host_;
  Monitor &monitor_;
  const Switchboard &switchboard_;
  int maxLostTrainers_;
  std::chrono::milliseconds stepTimeout_;
  std::size_t maxBytes_;
  std::string_view tlsHint_;
  Timeout start_;
  Timeout silence_;  ///< Never ticks: the sessions and breaches start from copies.
  Timeout farewell_;

  std::list<Session> sessions_;
  std::map<ProcessId, Session *> members_;
  /// Broken connections, by reporter and peer, for which no cause is known yet.
  std::map<std::pair<ProcessId, ProcessId>, Timeout> breaches_;
  std::map<std::string, std::string> entries_;
  std::multimap<std::string, Session *> readers_;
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
