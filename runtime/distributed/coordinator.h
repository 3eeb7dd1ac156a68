#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/distributed/cluster.h"
#include "runtime/distributed/monitor.h"
#include "runtime/distributed/network.h"
#include "runtime/distributed/process_id.h"
#include "runtime/distributed/timeout.h"
#include "runtime/distributed/wire.pb.h"

namespace fleet::runtime {

/// A job's control service: it admits the processes, holds their barriers and shared keys, and
/// alone decides that one of them is dead. All but awaitIdle() runs on the network's thread.
class Coordinator {
 public:
  /// `host` introduces the process that this runs in, and `monitor` is that process's.
  Coordinator(wire::Hello host, const ClusterOptions &options, Monitor &monitor);

  [[nodiscard]] StreamHandler accept(const std::shared_ptr<Stream> &stream);
  void tick();

  /// Waits until the job has finished or failed, and every live process knows.
  void awaitIdle();

 private:
  struct Session {
    std::shared_ptr<Stream> stream;
    Timeout silence;
    std::optional<ProcessId> id;  ///< Set once the process is admitted.
    std::string origin;
    bool listening = true;  ///< Neither closed nor given up for dead.
    bool finished = false;
    bool dispenses = false;
    std::optional<std::string> loss;  ///< Why the job goes on without this trainer.

    [[nodiscard]] bool active() const { return !finished && !loss; }
  };

  /// A broken connection between two processes, for which no cause is known yet.
  struct Breach {
    ProcessId reporter;
    ProcessId peer;
    Timeout patience;
  };

  /// Whether the servers take part, and the name.
  using Topic = std::pair<bool, std::string>;
  using Round = std::map<ProcessId, std::string>;

  void handle(Session &session, wire::Request &request);
  void greet(Session &session, const wire::Hello &hello);
  void arrive();
  void put(const wire::Entry &entry);
  void get(Session &session, const std::string &key);
  void share(ProcessId id, wire::Shares &share);
  /// Hands out the values, if all have come.
  bool settle(const Topic &topic, Round &round);
  void settleAll();
  void dispense(Session &session, bool isAllowed);
  void interrupt();
  void finish(Session &session);
  /// Goes on without a process that is gone, or else fails the job.
  void lose(Session &session, const std::string &reason);
  void disconnect(Session &session);

  void checkSilence();
  void checkBreaches();
  void checkIdle();
  void failJob(const std::string &reason);
  void broadcast(const wire::Notice &notice);

  [[nodiscard]] int processCount() const;
  [[nodiscard]] bool over() const;
  [[nodiscard]] std::string describeAbsent() const;

  wire::Hello host_;
  Monitor &monitor_;
  bool outlivesTrainers_;
  Timeout start_;
  Timeout silence_;  ///< Never ticks: the sessions and breaches start from copies.
  Timeout farewell_;

  std::list<Session> sessions_;
  std::map<ProcessId, Session *> members_;
  std::vector<Breach> breaches_;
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
