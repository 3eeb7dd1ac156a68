#include "runtime/distributed/collectives/mesh.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/distributed/connections/admission.h"

namespace fleet::runtime {
namespace {

/// It travels up to the end of the `size` bytes of its payload.
struct Packet {
  Signature signature;
  std::uint64_t size = 0;
  alignas(std::max_align_t) std::array<std::byte, Mesh::kPacketSize> payload;
};

constexpr std::size_t kHeaderSize = offsetof(Packet, payload);

std::string invitationKey(unsigned ring, ProcessId owner) {
  return fmt::format("mesh/{}/{}", ring, owner.str());
}

}  // namespace

struct Mesh::Member {
  std::unique_ptr<Packet> packet = std::make_unique<Packet>();
  Descriptor socket{-1};
};

template <typename Call>
void Mesh::transfer(int peer, void *bytes, std::size_t size, Call call) {
  partner_.store(team_[peer].index, std::memory_order_relaxed);
  for (std::size_t done = 0; done < size;) {
    const ssize_t count = TEMP_FAILURE_RETRY(call(
        members_[peer].socket.get(), static_cast<char *>(bytes) + done, size - done, MSG_NOSIGNAL));
    if (count <= 0) throw PeerLost(team_[peer]);
    done += count;
  }
  monitor_.advance();
}

Mesh::Mesh(ControlClient &control, Team team, const std::string &address, Lease &lease,
           std::atomic<int> &partner)
    : team_(std::move(team)),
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

// Each member calls those before it and then answers those after it, so the first can always go on.
std::map<int, Descriptor> Mesh::connect(ControlClient &control, const std::string &address) {
  const Check check = [&] { monitor_.check(); };
  MemberListener listener(address, control.token());
  control.put(invitationKey(team_.ring(), control.self()), listener.invitation());
  std::map<int, Descriptor> sockets;
  for (int peer = 0; peer < rank(); ++peer) {
    partner_ = team_[peer].index;
    const std::string invitation = control.get(invitationKey(team_.ring(), team_[peer]));
    std::optional<Descriptor> socket = callMember(invitation, rank(), control.token(), check);
    if (!socket) throw PeerLost(team_[peer]);
    sockets.emplace(peer, *std::move(socket));
  }
  partner_ = team_[peers_.front()].index;
  sockets.merge(listener.admit(rank() + 1, size(), check));
  return sockets;
}

Mesh::~Mesh() = default;

void Mesh::begin(Signature::Kind kind, std::size_t bytes) {
  members_[rank()].packet->signature.advance(kind, bytes);
}

void Mesh::stage(std::span<const std::byte> bytes) {
  const auto lease = holdLease();
  std::copy_n(bytes.data(), bytes.size(), members_[rank()].packet->payload.data());
  members_[rank()].packet->size = bytes.size();
}

void Mesh::post(int peer) {
  Packet &own = *members_[rank()].packet;
  transfer(peer, &own, kHeaderSize + own.size, send);
}

void Mesh::receive(int peer) {
  Packet &theirs = *members_[peer].packet;
  transfer(peer, &theirs, kHeaderSize, recv);
  if (theirs.size > kPacketSize)
    fail("{} sent a packet of {} bytes", team_[peer].str(), theirs.size);
  transfer(peer, theirs.payload.data(), theirs.size, recv);
  requireInStep(members_[rank()].packet->signature, theirs.signature, team_[peer]);
}

const std::byte *Mesh::packet(int member) const { return members_[member].packet->payload.data(); }

}  // namespace fleet::runtime
