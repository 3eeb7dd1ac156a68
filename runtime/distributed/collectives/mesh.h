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
#include "runtime/distributed/cluster/signature.h"
#include "runtime/distributed/cluster/team.h"
#include "runtime/distributed/control/control_client.h"

namespace fleet::runtime {

/// The connection to a member of the group broke.
class PeerLost : public Error {
 public:
  explicit PeerLost(ProcessId lost) : Error("lost " + lost.str()), peer(lost) {}
  ProcessId peer;
};

/// Permission for a mesh's thread to touch its caller's memory. The thread may be blocked in a
/// socket for ever, so a caller that gives up on it revokes this instead of waiting.
class Lease {
 public:
  /// The lease lasts at least as long as the returned lock. Throws if it is over.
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
class Mesh {
 public:
  /// Fits in a connection's socket buffers. So all members can post one packet to each other and
  /// only then receive, without deadlock. With its headers it is also one segment on loopback.
  static constexpr std::size_t kPacketSize = std::size_t{63} << 10;

  /// Connects through the local `address`. All members must do so at once. The mesh keeps the
  /// index of the process that it last turned to in `partner`.
  Mesh(ControlClient &control, Team team, const std::string &address, Lease &lease,
       std::atomic<int> &partner);
  ~Mesh();

  Mesh(const Mesh &) = delete;
  Mesh &operator=(const Mesh &) = delete;

  [[nodiscard]] int rank() const { return team_.rank(); }
  [[nodiscard]] int size() const { return team_.size(); }

  /// The other ranks, starting after this one, so that not everyone turns to the same peer first.
  [[nodiscard]] std::span<const int> peers() const { return peers_; }

  /// Must be held to touch the caller's memory, and not during any other call.
  [[nodiscard]] std::unique_lock<std::mutex> holdLease() { return lease_.hold(); }

  /// Starts a collective over this many bytes.
  void begin(Signature::Kind kind, std::size_t bytes);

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

  /// A socket to each peer, which has proved the token on it.
  std::map<int, Descriptor> connect(ControlClient &control, const std::string &address);

  /// Repeats `call`, which is send or recv, until all the bytes have passed.
  template <typename Call>
  void transfer(int peer, void *bytes, std::size_t size, Call call);

  Team team_;
  Monitor &monitor_;
  Lease &lease_;
  std::atomic<int> &partner_;
  std::vector<Member> members_;
  std::vector<int> peers_;
};

}  // namespace fleet::runtime
