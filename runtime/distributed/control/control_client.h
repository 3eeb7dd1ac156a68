#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/distributed/cluster/cluster.h"
#include "runtime/distributed/connections/stream_connector.h"
#include "runtime/distributed/roles/monitor.h"
#include "runtime/distributed/roles/process_id.h"
#include "runtime/distributed/roles/timeout.h"

namespace fleet::wire {
class Hello;
class Request;
class Shares;
}  // namespace fleet::wire

namespace fleet::runtime {

/// A process's end of the control service. Calls that wait throw an Error if the job fails.
class ControlClient {
 public:
  /// Introduces this process to the coordinator, as soon as the coordinator listens. The network
  /// must not have started yet.
  ControlClient(StreamConnector &connector, const wire::Hello &hello,
                const ClusterOptions &options);

  [[nodiscard]] ProcessId self() const { return self_; }
  [[nodiscard]] const std::string &token() const { return token_; }
  [[nodiscard]] Monitor &monitor() { return monitor_; }

  /// Waits until every process of the job has been admitted.
  void awaitStart();

  /// Waits until every process of the job has called barrier().
  void barrier();

  /// The job's key-value store. get() waits until some process has put the key.
  void put(const std::string &key, const std::string &value);
  [[nodiscard]] std::string get(const std::string &key);

  /// These four methods implement the methods of Cluster that have the same names.
  std::vector<Share> share(std::string_view topic, Audience audience, std::string value,
                           bool inBackground);
  void tolerateLoss(bool isAllowed);
  void retire();
  bool isInterrupted();

  /// Has the network's thread, which must not have started, call `action` with each lost trainer.
  void onLoss(std::function<void(int)> action) { onLoss_ = std::move(action); }

  /// Reports a broken connection to `peer`. The coordinator finds the cause and fails the job.
  void reportLost(ProcessId peer);

  /// Fails the job in this process's name, without waiting.
  void reportFailure(std::string_view reason);

  /// finish() and abort() return when the coordinator has been told, or cannot be reached.
  void finish();
  void abort(std::string_view reason);

  /// Sends a heartbeat and checks the timeouts. It runs on the network's thread.
  void tick();

 private:
  using Topic = std::pair<Audience, std::string>;

  struct Gathering {
    std::vector<Share> shares;
    bool complete = false;
  };

  void call();
  void sendAndAwaitNote(const wire::Request &request);
  void send(const wire::Request &request, std::string_view payload = {});
  void sendInterrupt();
  void handle(Frame &frame);
  void gather(wire::Shares &shares);
  void onClose();
  void callAgain(std::string_view reason);
  void tickBeforeStart();
  void failAndClose(std::string reason);
  void close();

  ProcessId self_;
  ProcessId hostId_;
  std::string hostName_;
  StreamConnector &connector_;
  Endpoint host_;
  std::string hello_;
  std::string token_;
  bool isRestart_;
  std::string_view tlsHint_;
  Monitor monitor_;
  std::function<void(int)> onLoss_;
  const std::atomic<bool> *interrupt_;
  std::atomic<bool> interrupted_ = false;

  // The next fields are used by the network's thread alone.
  Timeout start_;
  Timeout quietWait_;
  Timeout silence_;
  Timeout abortPatience_;
  std::string absent_;
  std::string earlierRefusal_;  ///< What the coordinator of an earlier attempt last said.
  bool calling_ = false;
  bool connected_ = false;
  bool announced_ = false;

  // The fields below are guarded by the monitor. Only the network's thread writes the last four, so
  // it reads them without the lock.
  std::map<std::string, std::string> entries_;
  std::map<Topic, Gathering> gatherings_;
  int noted_ = 0;
  bool aborting_ = false;
  std::shared_ptr<Stream> stream_;
  int releases_ = 0;
  bool dismissed_ = false;
  bool closed_ = false;
};

}  // namespace fleet::runtime
