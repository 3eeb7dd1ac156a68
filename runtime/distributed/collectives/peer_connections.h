#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "fleet/error.h"
#include "runtime/base/descriptor.h"
#include "runtime/distributed/cluster/collective_id.h"
#include "runtime/distributed/cluster/membership.h"
#include "runtime/distributed/control/control_client.h"

namespace fleet::runtime {

/// The connection to a member of the group broke.
class PeerLost : public Error {
 public:
  explicit PeerLost(ProcessId lost) : Error("lost " + lost.str()), peer(lost) {}
  ProcessId peer;
};

/// Permission for the collectives' thread to touch its caller's memory. The thread may be blocked
/// in a socket for ever, so a caller that gives up on the thread revokes the lease instead of
/// waiting.
class Lease {
 public:
  /// The lease lasts at least as long as the returned lock. Throws if the lease has been revoked.
  [[nodiscard]] std::unique_lock<std::mutex> hold() {
    std::unique_lock lock(mutex_);
    if (revoked_) throw Error("the collective was abandoned");
    return lock;
  }

  void revoke() {
    const std::scoped_lock lock(mutex_);
    revoked_ = true;
  }

 private:
  std::mutex mutex_;
  bool revoked_ = false;
};

/// TCP connections from one member of a group to all the others, for use by one thread.
///
/// Calls block without a time limit, since only the coordinator may decide that a peer is dead, and
/// throw PeerLost if a connection breaks.
class PeerConnections {
 public:
  /// A packet fits in a connection's socket buffers, so all members can post one packet to each
  /// other and only then receive, without deadlock. With its headers, a packet is also one TCP
  /// segment on loopback.
  static constexpr std::size_t kPacketSize = std::size_t{63} << 10;

  /// Connects through the local `address`. All members must do so at once. `partner` is kept set to
  /// the index of the process that this member last sent to or waited for.
  PeerConnections(ControlClient &control, Membership membership, const std::string &address,
                  Lease &lease, std::atomic<int> &partner);
  ~PeerConnections();

  PeerConnections(const PeerConnections &) = delete;
  PeerConnections &operator=(const PeerConnections &) = delete;

  [[nodiscard]] int rank() const { return membership_.rank(); }
  [[nodiscard]] int size() const { return membership_.size(); }

  /// The other ranks, starting after this one, so that not everyone sends to the same peer first.
  [[nodiscard]] std::span<const int> peers() const { return peers_; }

  /// The lease must be held while the caller's memory is touched, and not during any other call of
  /// this class.
  [[nodiscard]] std::unique_lock<std::mutex> holdLease() { return lease_.hold(); }

  /// Starts a collective over this many bytes.
  void begin(CollectiveId::Kind kind, std::size_t bytes);

  /// Copies at most kPacketSize of the caller's bytes into this rank's packet.
  void stage(std::span<const std::byte> bytes);

  /// Sends this rank's packet.
  void post(int peer);

  /// Waits for the next packet from `peer`.
  void receive(int peer);

  /// The packet last received from `member`, or last staged. It is aligned for any scalar.
  [[nodiscard]] const std::byte *packet(int member) const;

 private:
  struct Member;

  /// Opens a socket to each peer, on which the peer has proved that it knows the job's token.
  std::map<int, Descriptor> connect(ControlClient &control, const std::string &address);

  /// Repeats `call`, which is send or recv, until all the bytes have passed.
  template <typename Call>
  void transfer(int peer, void *bytes, std::size_t size, Call call);

  Membership membership_;
  Monitor &monitor_;
  Lease &lease_;
  std::atomic<int> &partner_;
  std::vector<Member> members_;
  std::vector<int> peers_;
};

}  // namespace fleet::runtime
