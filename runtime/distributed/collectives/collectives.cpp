#include "runtime/distributed/collectives/collectives.h"

#include <algorithm>

#include "runtime/distributed/cluster/blocks.h"

namespace fleet::runtime::collectives {
namespace {

constexpr std::size_t kPacketFloats = PeerConnections::kPacketSize / sizeof(float);

/// Sends `bytes` to every peer and receives a packet from each.
void exchange(PeerConnections &connections, std::span<const std::byte> bytes) {
  connections.stage(bytes);
  for (const int peer : connections.peers()) connections.post(peer);
  for (const int peer : connections.peers()) connections.receive(peer);
}

void copyPacket(PeerConnections &connections, int member, std::span<std::byte> out) {
  const auto lease = connections.holdLease();
  std::copy_n(connections.packet(member), out.size(), out.data());
}

/// Combines all members' packets in rank order.
void reducePackets(PeerConnections &connections, std::span<float> out, Reduction reduction) {
  const auto lease = connections.holdLease();
  fold(connections.size(), [&](int member) { return connections.packet(member); }, reduction, out);
}

/// Each member reduces one slice of `block`, of at most a packet, and hands out the result.
void scatterAndGather(PeerConnections &connections, std::span<float> block, Reduction reduction) {
  const std::size_t length = (block.size() + connections.size() - 1) / connections.size();
  const auto slice = [&](int member) { return window(block, member * length, length); };
  const std::span<float> mine = slice(connections.rank());

  for (const int peer : connections.peers()) {
    connections.stage(std::as_bytes(slice(peer)));
    connections.post(peer);
  }
  connections.stage(std::as_bytes(mine));
  for (const int peer : connections.peers()) connections.receive(peer);
  reducePackets(connections, mine, reduction);

  exchange(connections, std::as_bytes(mine));
  for (const int peer : connections.peers())
    copyPacket(connections, peer, std::as_writable_bytes(slice(peer)));
}

}  // namespace

void allReduce(PeerConnections &connections, std::span<float> values, Reduction reduction) {
  connections.begin(CollectiveId::kindOf(reduction), values.size_bytes());
  // Sending everything to everyone takes one round instead of two. Between two members it moves
  // no more bytes either.
  const bool oneRound =
      connections.size() == 2 || values.size() * connections.peers().size() <= kPacketFloats;
  const std::size_t stride = oneRound ? kPacketFloats : kPacketFloats * connections.size();
  for (std::size_t offset = 0; offset == 0 || offset < values.size(); offset += stride) {
    const std::span<float> block = window(values, offset, stride);
    if (oneRound) {
      exchange(connections, std::as_bytes(block));
      reducePackets(connections, block, reduction);
    } else {
      scatterAndGather(connections, block, reduction);
    }
  }
}

void broadcast(PeerConnections &connections, std::span<std::byte> bytes) {
  connections.begin(CollectiveId::Kind::Broadcast, bytes.size());
  for (std::size_t offset = 0; offset == 0 || offset < bytes.size();
       offset += PeerConnections::kPacketSize) {
    const std::span<std::byte> block = window(bytes, offset, PeerConnections::kPacketSize);
    if (connections.rank() == 0) {
      connections.stage(block);
      for (const int peer : connections.peers()) connections.post(peer);
    } else {
      connections.receive(0);
      copyPacket(connections, 0, block);
    }
  }
}

void allGather(PeerConnections &connections, std::span<const std::byte> mine,
               std::span<const std::size_t> sizes, std::span<std::byte> all) {
  connections.begin(CollectiveId::Kind::AllGather, all.size());
  std::size_t longest = 0;
  {
    const auto lease = connections.holdLease();
    longest = std::ranges::max(sizes);
  }
  for (std::size_t offset = 0; offset == 0 || offset < longest;
       offset += PeerConnections::kPacketSize) {
    exchange(connections, window(mine, offset, PeerConnections::kPacketSize));
    const auto lease = connections.holdLease();
    std::size_t start = 0;
    for (int member = 0; member < connections.size(); ++member) {
      const auto out =
          window(all.subspan(start, sizes[member]), offset, PeerConnections::kPacketSize);
      std::copy_n(connections.packet(member), out.size(), out.data());
      start += sizes[member];
    }
  }
}

}  // namespace fleet::runtime::collectives
