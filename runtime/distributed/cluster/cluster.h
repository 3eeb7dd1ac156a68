#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/distributed/cluster/access.h"
#include "runtime/distributed/roles/process_id.h"
#include "runtime/distributed/roles/settings.h"

namespace fleet::runtime {

enum class Reduction : std::uint8_t {
  Sum,
  Max,
  HalfSum,  ///< The bits of each float are two half floats, which are summed.
};

class Ring;

/// How the members of a group reach each other.
enum class Transport : std::uint8_t {
  None,          ///< The group has one member.
  SharedMemory,  ///< All members are on one host.
  Tcp,           ///< A connection between every two members.
  Hierarchical,  ///< Shared memory inside each host, and TCP among the hosts' first members.
};

/// The processes of one kind: all trainers, or all servers. Every member makes the same calls in
/// the same order, one at a time. A call waits for a slow peer, and throws an Error naming a dead
/// or failed one. A Group is a communicator, like an MPI_Comm or an ncclComm_t.
class Group {
 public:
  virtual ~Group() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;

  /// All members have the same transport.
  [[nodiscard]] virtual Transport transport() const = 0;

  /// The payload that this member has handed to collectives so far, whatever the transport: the
  /// values of an all-reduce, its own part of an all-gather and, at rank 0, a broadcast's bytes.
  [[nodiscard]] virtual std::int64_t bytesSent() const = 0;

  /// Combines `values` element by element, in rank order, so all members get the same bits.
  /// The maximum is NaN where any member's value is. A hierarchical group combines each host's
  /// values in rank order, and then the hosts' results in the order of their first ranks.
  virtual void allReduce(std::span<float> values, Reduction reduction) = 0;

  /// Sums `terms`, which have a run as long as `own` for each member, and keeps this one's run.
  virtual void reduceScatter(std::span<const float> terms, std::span<float> own);

  /// Overwrites `bytes` with those of rank 0.
  virtual void broadcast(std::span<std::byte> bytes) = 0;

  /// Joins every member's `mine` in rank order. `sizes[r]` is rank r's size, which may be zero.
  /// `mine` may be this rank's own part of `all`.
  virtual void allGather(std::span<const std::byte> mine, std::span<const std::size_t> sizes,
                         std::span<std::byte> all) = 0;
};

// These two are in message.h.
struct Message;
struct MessageView;

/// One process's part in Cluster::share.
struct Share {
  ProcessId from;
  std::string value;
};

enum class Audience : std::uint8_t { Trainers, Everyone };

/// Says whether to take a message, which has `position` others of its peer before it. The function
/// runs under a lock.
using Wanted = std::function<bool(int peer, std::size_t position, const Message &)>;

/// One process's connection to its job. Destroying it without finish() fails the job.
class Cluster {
 public:
  virtual ~Cluster() = default;

  /// This process and the others of its kind.
  [[nodiscard]] virtual Group &group() = 0;

  /// Connects these ranks of that group, which all call this at once, as ring `number`. For any
  /// other rank, the ring is null, as is one that has not been opened.
  virtual void openRing(unsigned number, std::vector<int> ranks) = 0;
  [[nodiscard]] virtual Ring *ring(unsigned number) = 0;

  /// `Group::bytesSent` of the group and all rings, while those are idle.
  [[nodiscard]] virtual std::int64_t collectiveBytes() const = 0;

  /// Sends to a process of the other kind: `peer` is a server for a trainer, and a trainer for a
  /// server. Messages arrive in order. This copies the parts and does not wait for the peer.
  /// Throws if the job has failed, or if the peer is known to have finished. What is sent to a lost
  /// trainer is dropped.
  virtual void send(int peer, const MessageView &message) = 0;

  /// Moves a wanted message that has arrived into `message`, whose memory is reused, and returns
  /// its peer. The peers take turns. Throws if the job has failed. Any thread may call this.
  virtual std::optional<int> poll(const Wanted &wanted, Message &message) = 0;
  /// As poll(), but waits for a message. Throws if none can come because the peer `needed` has
  /// finished. Without `needed`, returns nothing once all peers have finished.
  virtual std::optional<int> await(const Wanted &wanted, std::optional<int> needed,
                                   Message &message) = 0;
  /// Waits for the next message from `peer`.
  void receive(int peer, Message &message) {
    await([peer](int from, std::size_t, const Message &) { return from == peer; }, peer, message);
  }

  /// Waits until every member of `audience` that is not lost has called this with `topic`, and
  /// gives them all the same values, sorted by process. Fails the job if a member has finished
  /// instead. Threads may share different topics at once. A thread that waits `inBackground` does
  /// not make its process count as waiting when the job looks for a deadlock.
  virtual std::vector<Share> share(std::string_view topic, Audience audience, std::string value,
                                   bool inBackground = false) = 0;

  /// Says whether this trainer can do without other trainers. At first it cannot, and it must not
  /// during a collective. The job fails if a trainer is or gets lost while another one cannot.
  virtual void tolerateLoss(bool isAllowed) = 0;

  /// Says that this trainer has ended its steps, and stays only to ask the servers for values.
  /// From then on, if this trainer dies or gets stuck, the servers end in good order.
  virtual void retire() = 0;

  /// Whether `ClusterOptions::interrupt` has been set in any process. Any thread may call this.
  virtual bool isInterrupted() = 0;

  /// Throws if the job has failed. Any thread may call this.
  virtual void check() = 0;

  /// Leaves the job in good order. A peer that still waits for this process gets an Error.
  /// The process that hosts the control service returns only when all the others have finished.
  /// Throws if the job fails first.
  virtual void finish() = 0;

  /// Fails the job: every peer's waiting or next call throws, naming this process and `reason`.
  /// Any thread may call this. It waits, for some seconds at most, until the reason has got out.
  virtual void abort(std::string_view reason) noexcept = 0;
};

struct ClusterOptions {
  /// Identifies the program. Processes that disagree refuse each other.
  std::string fingerprint;
  /// How long a peer may take to appear. These timeouts are at least a second.
  std::chrono::milliseconds startTimeout = kStartTimeout.byDefault;
  /// How long a peer's heartbeats may stop before it counts as dead.
  std::chrono::milliseconds silenceTimeout = kSilenceTimeout.byDefault;
  /// How long a live process may neither wait for a peer nor make progress
  /// (runtime/base/progress.h).
  std::chrono::milliseconds stepTimeout = kStepTimeout.byDefault;
  /// Lets members on one host share memory. A group does so only if all its members allow it.
  bool sharedMemory = true;
  /// Has a group over several hosts reduce inside each host first, if all its members ask for
  /// that. The rounding of a sum then depends on which ranks share a host.
  bool hierarchical = false;
  /// Members with the same name count as one host. If empty, the system is asked.
  std::string host;
  /// The job goes on without this many trainers that die, fall silent or get stuck, unless it loses
  /// them all or one is needed: see Cluster::tolerateLoss. Only the control service's value counts.
  int maxLostTrainers = 0;
  /// A flag, such as a signal handler sets, for Cluster::isInterrupted. The flag outlives the
  /// cluster.
  const std::atomic<bool> *interrupt = nullptr;
  /// How much a process holds of one peer's messages, and the control service of its shared values.
  std::size_t maxMessageBytes = std::size_t{4} << 30;
  Access access;
  /// A folder for the MessageOrder of each process. At most one is set.
  std::string recordOrder, replayOrder;
  /// Has an asynchronous job take its messages in an order that timing does not affect.
  bool fixedOrder = false;
  /// How often the launcher has started this process again.
  int restartCount = 0;
  /// How the paths of the files begin by which this process tells its launcher about itself. Empty
  /// without a launcher.
  std::string statusFilePrefix;
  /// For some of the job's endpoints, the proxy through which this process reaches them.
  std::map<std::string, std::string> proxies;

  /// Whether the order of messages is fixed, recorded or replayed.
  [[nodiscard]] bool keepsOrder() const {
    return fixedOrder || !recordOrder.empty() || !replayOrder.empty();
  }
};

}  // namespace fleet::runtime
