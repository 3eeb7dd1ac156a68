#include "runtime/distributed/collectives/peer_connections.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/distributed/connections/admission.h"

namespace fleet::runtime {
namespace {

/// A header and a payload. Only the first `size` bytes of the payload are sent.
struct Packet {
  CollectiveId collective;
  std::uint64_t size = 0;
  alignas(std::max_align_t) std::array<std::byte, PeerConnections::kPacketSize> payload;
};

constexpr std::size_t kHeaderSize = offsetof(Packet, payload);

std::string invitationKey(unsigned ring, ProcessId owner) {
  return fmt::format("mesh/{}/{}", ring, owner.str());
}

}  // namespace

struct PeerConnections::Member {
  std::unique_ptr<Packet> packet = std::make_unique<Packet>();
  Descriptor socket{-1};
};

template <typename Call>
void PeerConnections::transfer(int peer, void *bytes, std::size_t size, Call call) {
  partner_.store(membership_[peer].index, std::memory_order_relaxed);
  for (std::size_t done = 0; done < size;) {
    const ssize_t count = TEMP_FAILURE_RETRY(call(
        members_[peer].socket.get(), static_cast<char *>(bytes) + done, size - done, MSG_NOSIGNAL));
    if (count <= 0) throw PeerLost(membership_[peer]);
    done += count;
  }
  monitor_.advance();
}

PeerConnections::PeerConnections(ControlClient &control, Membership membership,
                                 const std::string &address, Lease &lease,
                                 std::atomic<int> &partner)
    : membership_(std::move(membership)),
      monitor_(control.monitor()),
      lease_(lease),
      partner_(partner),
      members_(size()) {
  for (int step = 1; step < size(); ++step) peers_.push_back((rank() + step) % size());
  for (auto &[peer, socket] : connect(control, address)) {
    const int room = sizeof(Packet);
    setsockopt(socket.get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
    members_[peer].socket = std::move(socket);
  }
}

// Each member connects to the lower ranks and then accepts the higher ranks, so rank 0 can always
// proceed.
std::map<int, Descriptor> PeerConnections::connect(ControlClient &control,
                                                   const std::string &address) {
  const Check check = [&] { monitor_.check(); };
  MemberListener listener(address, control.token());
  control.put(invitationKey(membership_.ring(), control.self()), listener.invitation());
  std::map<int, Descriptor> sockets;
  for (int peer = 0; peer < rank(); ++peer) {
    partner_ = membership_[peer].index;
    const std::string invitation =
        control.get(invitationKey(membership_.ring(), membership_[peer]));
    std::optional<Descriptor> socket = callMember(invitation, rank(), control.token(), check);
    if (!socket) throw PeerLost(membership_[peer]);
    sockets.emplace(peer, *std::move(socket));
  }
  partner_ = membership_[peers_.front()].index;
  sockets.merge(listener.admit(rank() + 1, size(), check));
  return sockets;
}

PeerConnections::~PeerConnections() = default;

void PeerConnections::begin(CollectiveId::Kind kind, std::size_t bytes) {
  members_[rank()].packet->collective.advance(kind, bytes);
}

void PeerConnections::stage(std::span<const std::byte> bytes) {
  const auto lease = holdLease();
  std::copy_n(bytes.data(), bytes.size(), members_[rank()].packet->payload.data());
  members_[rank()].packet->size = bytes.size();
}

void PeerConnections::post(int peer) {
  Packet &own = *members_[rank()].packet;
  transfer(peer, &own, kHeaderSize + own.size, send);
}

void PeerConnections::receive(int peer) {
  Packet &theirs = *members_[peer].packet;
  transfer(peer, &theirs, kHeaderSize, recv);
  if (theirs.size > kPacketSize)
    fail("{} sent a packet of {} bytes", membership_[peer].str(), theirs.size);
  transfer(peer, theirs.payload.data(), theirs.size, recv);
  requireSameCollective(members_[rank()].packet->collective, theirs.collective, membership_[peer]);
}

const std::byte *PeerConnections::packet(int member) const {
  return members_[member].packet->payload.data();
}

}  // namespace fleet::runtime
