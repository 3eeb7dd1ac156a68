#include "runtime/distributed/mesh.h"

#include <gloo/common/error.h>
#include <gloo/transport/buffer.h>
#include <gloo/transport/context.h>
#include <gloo/transport/tcp/device.h>

#include <algorithm>
#include <array>
#include <utility>

namespace fleet::runtime {
namespace {

constexpr int kSlot = 0;

struct Packet {
  Signature signature;
  std::array<std::byte, Mesh::kPacketSize> payload;
};

/// The key under which `owner` publishes where it listens for `peer`.
std::string addressKey(unsigned ring, ProcessId owner, int peer) {
  return fmt::format("gloo/{}/{}/{}", ring, owner.str(), peer);
}

}  // namespace

struct Mesh::Member {
  std::unique_ptr<Packet> packet = std::make_unique<Packet>();
  std::unique_ptr<gloo::transport::Buffer> outgoing;
  std::unique_ptr<gloo::transport::Buffer> incoming;
};

template <typename Action>
void Mesh::talkTo(int peer, Action action) {
  partner_.store(team_[peer].index, std::memory_order_relaxed);
  try {
    action();
  } catch (const gloo::IoException &) {
    throw PeerLost(team_[peer]);
  }
  monitor_.advance();
}

Mesh::Mesh(ControlClient &control, Team team, const std::string &address, Lease &lease,
           std::atomic<int> &partner)
    : team_(std::move(team)),
      monitor_(control.monitor()),
      lease_(lease),
      partner_(partner),
      context_(gloo::transport::tcp::CreateDevice(address.c_str())->createContext(rank(), size())),
      members_(size()) {
  // Only the coordinator may decide that a peer is dead.
  context_->setTimeout(gloo::kNoTimeout);
  for (int step = 1; step < size(); ++step) {
    const int peer = (rank() + step) % size();
    peers_.push_back(peer);
    const std::vector<char> bytes = context_->createPair(peer)->address().bytes();
    control.put(addressKey(team_.ring(), control.self(), peer), {bytes.begin(), bytes.end()});
  }

  // Connecting can wait for the other side, so all ranks go in the same order.
  for (int peer = 0; peer < size(); ++peer) {
    if (peer == rank()) continue;
    partner_ = team_[peer].index;
    const std::string bytes = control.get(addressKey(team_.ring(), team_[peer], rank()));
    talkTo(peer, [&] { context_->getPair(peer)->connect({bytes.begin(), bytes.end()}); });
  }
  for (const int peer : peers_) {
    gloo::transport::Pair &pair = *context_->getPair(peer);
    talkTo(peer, [&] { pair.setSync(true, /*busyPoll=*/false); });
    Member &member = members_[peer];
    member.outgoing = pair.createSendBuffer(kSlot, members_[rank()].packet.get(), sizeof(Packet));
    member.incoming = pair.createRecvBuffer(kSlot, member.packet.get(), sizeof(Packet));
  }
}

Mesh::~Mesh() = default;

void Mesh::begin(Signature::Kind kind, std::size_t bytes) {
  members_[rank()].packet->signature.advance(kind, bytes);
}

void Mesh::stage(std::span<const std::byte> bytes) {
  const auto lease = holdLease();
  std::copy_n(bytes.data(), bytes.size(), members_[rank()].packet->payload.data());
  staged_ = bytes.size();
}

void Mesh::post(int peer) {
  talkTo(peer, [&] {
    members_[peer].outgoing->send(0, offsetof(Packet, payload) + staged_);
    members_[peer].outgoing->waitSend();
  });
}

void Mesh::receive(int peer) {
  talkTo(peer, [&] { members_[peer].incoming->waitRecv(); });
  requireInStep(members_[rank()].packet->signature, members_[peer].packet->signature, team_[peer]);
}

const std::byte *Mesh::packet(int member) const { return members_[member].packet->payload.data(); }

}  // namespace fleet::runtime
