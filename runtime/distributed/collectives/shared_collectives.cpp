#include "runtime/distributed/collectives/shared_collectives.h"

#include <algorithm>

#include "runtime/distributed/cluster/blocks.h"

namespace fleet::runtime::collectives {
namespace {

constexpr std::size_t kBufferFloats = SharedBuffers::kBufferSize / sizeof(float);

/// Up to this many floats in all members' blocks together, a second barrier costs more than it
/// saves.
constexpr std::size_t kOneRoundFloats = 8192;

void stage(SharedBuffers &shared, std::span<const std::byte> bytes, std::size_t offset = 0) {
  std::copy_n(bytes.data(), bytes.size(), shared.nextBuffer() + offset);
}

void copyBuffer(const SharedBuffers &shared, int member, std::span<std::byte> out) {
  std::copy_n(shared.buffer(member), out.size(), out.data());
}

/// Each member that wants the result reduces all of `block`.
void reduceWhole(SharedBuffers &shared, std::span<float> block, Reduction reduction, bool wanted) {
  const std::span<const std::byte> bytes = std::as_bytes(block);
  stage(shared, bytes);
  shared.barrier();
  // A member's own buffer is slow to read while the others pull it into their caches.
  const auto operand = [&](int member) {
    return member == shared.rank() && member < 2 ? bytes.data() : shared.buffer(member);
  };
  if (wanted) fold(shared.size(), operand, reduction, block);
}

/// Each member reduces one slice of `block`, and hands out the result.
void reduceSlices(SharedBuffers &shared, std::span<float> block, Reduction reduction, bool wanted) {
  const std::size_t length = (block.size() + shared.size() - 1) / shared.size() * sizeof(float);
  const std::span<std::byte> bytes = std::as_writable_bytes(block);
  const auto slice = [&](int member) { return window(bytes, member * length, length); };
  const std::span<const std::byte> mine = slice(shared.rank());
  const std::size_t offset = mine.data() - bytes.data();

  stage(shared, bytes.first(offset));
  stage(shared, bytes.subspan(offset + mine.size()), offset + mine.size());
  shared.barrier();
  const auto operand = [&](int member) {
    return member == shared.rank() ? mine.data() : shared.buffer(member) + offset;
  };
  fold(shared.size(), operand, reduction,
       {reinterpret_cast<float *>(shared.nextBuffer()), mine.size() / sizeof(float)});
  shared.barrier();
  if (!wanted) return;
  for (int member = 0; member < shared.size(); ++member) copyBuffer(shared, member, slice(member));
}

void reduceBlocks(SharedBuffers &shared, std::span<float> values, Reduction reduction,
                  bool wanted) {
  if (shared.size() == 1) return;
  // Between two members, slices would move no fewer bytes from one to the other.
  const bool oneRound = shared.size() == 2 || values.size() * shared.size() <= kOneRoundFloats;
  for (std::size_t offset = 0; offset == 0 || offset < values.size(); offset += kBufferFloats) {
    const std::span<float> block = window(values, offset, kBufferFloats);
    (oneRound ? reduceWhole : reduceSlices)(shared, block, reduction, wanted);
  }
}

}  // namespace

void allReduce(SharedBuffers &shared, std::span<float> values, Reduction reduction) {
  reduceBlocks(shared, values, reduction, /*wanted=*/true);
}

void reduce(SharedBuffers &shared, std::span<float> values, Reduction reduction) {
  reduceBlocks(shared, values, reduction, /*wanted=*/shared.rank() == 0);
}

void reduceScatter(SharedBuffers &shared, std::span<const float> terms, std::span<float> own) {
  const std::size_t length = kBufferFloats / shared.size();
  for (std::size_t offset = 0; offset < own.size(); offset += length) {
    const auto termsFor = [&](int member) {
      return std::as_bytes(window(terms.subspan(member * own.size(), own.size()), offset, length));
    };
    for (int member = 0; member < shared.size(); ++member) {
      if (member != shared.rank()) stage(shared, termsFor(member), member * length * sizeof(float));
    }
    shared.barrier();
    const auto operand = [&](int member) {
      return member == shared.rank()
                 ? termsFor(member).data()
                 : shared.buffer(member) + shared.rank() * length * sizeof(float);
    };
    fold(shared.size(), operand, Reduction::Sum, window(own, offset, length));
  }
}

void broadcast(SharedBuffers &shared, std::span<std::byte> bytes) {
  if (shared.size() == 1) return;
  for (std::size_t offset = 0; offset == 0 || offset < bytes.size();
       offset += SharedBuffers::kBufferSize) {
    const std::span<std::byte> block = window(bytes, offset, SharedBuffers::kBufferSize);
    if (shared.rank() == 0) stage(shared, block);
    shared.barrier();
    if (shared.rank() != 0) copyBuffer(shared, 0, block);
  }
}

void allGather(SharedBuffers &shared, std::span<const std::byte> mine,
               std::span<const std::size_t> sizes, std::span<std::byte> all) {
  const std::size_t longest = std::ranges::max(sizes);
  for (std::size_t offset = 0; offset == 0 || offset < longest;
       offset += SharedBuffers::kBufferSize) {
    stage(shared, window(mine, offset, SharedBuffers::kBufferSize));
    shared.barrier();
    std::size_t start = 0;
    for (int member = 0; member < shared.size(); ++member) {
      copyBuffer(shared, member,
                 window(all.subspan(start, sizes[member]), offset, SharedBuffers::kBufferSize));
      start += sizes[member];
    }
  }
}

}  // namespace fleet::runtime::collectives
