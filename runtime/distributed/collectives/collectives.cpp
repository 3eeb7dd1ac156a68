#include "runtime/distributed/collectives/collectives.h"

#include <algorithm>

#include "runtime/distributed/cluster/blocks.h"

namespace fleet::runtime::collectives {
namespace {

constexpr std::size_t kPacketFloats = Mesh::kPacketSize / sizeof(float);

/// Sends `bytes` to every peer and receives a packet from each.
void exchange(Mesh &mesh, std::span<const std::byte> bytes) {
  mesh.stage(bytes);
  for (const int peer : mesh.peers()) mesh.post(peer);
  for (const int peer : mesh.peers()) mesh.receive(peer);
}

void copyPacket(Mesh &mesh, int member, std::span<std::byte> out) {
  const auto lease = mesh.holdLease();
  std::copy_n(mesh.packet(member), out.size(), out.data());
}

/// Combines all members' packets in rank order.
void reducePackets(Mesh &mesh, std::span<float> out, Reduction reduction) {
  const auto lease = mesh.holdLease();
  fold(mesh.size(), [&](int member) { return mesh.packet(member); }, reduction, out);
}

/// Each member reduces one slice of `block`, of at most a packet, and hands out the result.
void scatterAndGather(Mesh &mesh, std::span<float> block, Reduction reduction) {
  const std::size_t length = (block.size() + mesh.size() - 1) / mesh.size();
  const auto slice = [&](int member) { return window(block, member * length, length); };
  const std::span<float> mine = slice(mesh.rank());

  for (const int peer : mesh.peers()) {
    mesh.stage(std::as_bytes(slice(peer)));
    mesh.post(peer);
  }
  mesh.stage(std::as_bytes(mine));
  for (const int peer : mesh.peers()) mesh.receive(peer);
  reducePackets(mesh, mine, reduction);

  exchange(mesh, std::as_bytes(mine));
  for (const int peer : mesh.peers()) copyPacket(mesh, peer, std::as_writable_bytes(slice(peer)));
}

}  // namespace

void allReduce(Mesh &mesh, std::span<float> values, Reduction reduction) {
  mesh.begin(Signature::kindOf(reduction), values.size_bytes());
  // Sending everything to everyone takes one round instead of two. Between two members it moves
  // no more bytes either.
  const bool oneRound = mesh.size() == 2 || values.size() * mesh.peers().size() <= kPacketFloats;
  const std::size_t stride = oneRound ? kPacketFloats : kPacketFloats * mesh.size();
  for (std::size_t offset = 0; offset == 0 || offset < values.size(); offset += stride) {
    const std::span<float> block = window(values, offset, stride);
    if (oneRound) {
      exchange(mesh, std::as_bytes(block));
      reducePackets(mesh, block, reduction);
    } else {
      scatterAndGather(mesh, block, reduction);
    }
  }
}

void broadcast(Mesh &mesh, std::span<std::byte> bytes) {
  mesh.begin(Signature::Kind::Broadcast, bytes.size());
  for (std::size_t offset = 0; offset == 0 || offset < bytes.size(); offset += Mesh::kPacketSize) {
    const std::span<std::byte> block = window(bytes, offset, Mesh::kPacketSize);
    if (mesh.rank() == 0) {
      mesh.stage(block);
      for (const int peer : mesh.peers()) mesh.post(peer);
    } else {
      mesh.receive(0);
      copyPacket(mesh, 0, block);
    }
  }
}

void allGather(Mesh &mesh, std::span<const std::byte> mine, std::span<const std::size_t> sizes,
               std::span<std::byte> all) {
  mesh.begin(Signature::Kind::AllGather, all.size());
  std::size_t longest = 0;
  {
    const auto lease = mesh.holdLease();
    longest = std::ranges::max(sizes);
  }
  for (std::size_t offset = 0; offset == 0 || offset < longest; offset += Mesh::kPacketSize) {
    exchange(mesh, window(mine, offset, Mesh::kPacketSize));
    const auto lease = mesh.holdLease();
    std::size_t start = 0;
    for (int member = 0; member < mesh.size(); ++member) {
      const auto out = window(all.subspan(start, sizes[member]), offset, Mesh::kPacketSize);
      std::copy_n(mesh.packet(member), out.size(), out.data());
      start += sizes[member];
    }
  }
}

}  // namespace fleet::runtime::collectives
