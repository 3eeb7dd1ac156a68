#include "runtime/core/arena.h"

#include <limits>

#include "runtime/base/fail.h"
#include "runtime/base/memory.h"
#include "runtime/core/micro_batches.h"

namespace fleet::runtime {
namespace {

constexpr int kEnd = std::numeric_limits<int>::max();
/// More than any address space, and small enough that sums of sizes cannot overflow.
constexpr std::size_t kMostBytes = std::size_t{1} << 56;

struct Block {
  int first = kEnd;
  int last = -1;
  std::size_t bytes = 0;
  std::size_t offset = 0;

  void useAt(int time) {
    first = std::min(first, time);
    last = std::max(last, time);
  }
};

void markUses(const Steps &steps, int &time, std::vector<Block> &blocks) {
  for (const plan::Step &step : steps) {
    const auto markOperands = [&] {
      ++time;
      for (const plan::Operand &input : step.inputs()) blocks[input.buffer()].useAt(time);
      for (const plan::Operand &output : step.outputs()) blocks[output.buffer()].useAt(time);
    };
    markOperands();
    if (step.has_scan() || step.has_loop()) {
      markUses(step.has_scan() ? step.scan().body() : step.loop().body(), time, blocks);
      markOperands();
    }
    if (const plan::MicroBatches &parts = step.micro_batches(); step.has_micro_batches()) {
      for (const plan::Operand &kept : parts.kept()) blocks[kept.buffer()].useAt(time);
      markUses(parts.forward(), time, blocks);
      markUses(parts.backward(), time, blocks);
      markOperands();
      for (const plan::Operand &kept : parts.kept()) blocks[kept.buffer()].useAt(time);
    }
    markUses(step.branch().then_steps(), time, blocks);
    markUses(step.branch().else_steps(), time, blocks);
  }
}

std::vector<std::size_t> bytesOfBuffers(const plan::Function &function, const Sizes &sizes) {
  std::vector<std::size_t> bytes;
  for (const plan::Buffer &buffer : function.buffers()) bytes.push_back(sizes.of(buffer.bytes()));
  for (const plan::Step &step : function.steps()) {
    if (!step.has_micro_batches()) continue;
    const plan::MicroBatches &parts = step.micro_batches();
    const Sizes largest = sizesOfMicroBatch(parts, sizes, 0);
    for (std::uint32_t index = parts.first_buffer(); index < parts.end_buffer(); ++index)
      bytes[index] = largest.of(function.buffers(static_cast<int>(index)).bytes());
    for (const plan::Operand &kept : parts.kept())
      bytes[kept.buffer()] = parts.in_flight() * keptBytes(parts, kept, sizes);
  }
  return bytes;
}

}  // namespace

void requireRoomForVariables(const plan::Function &function, const Sizes &sizes,
                             std::size_t arena) {
  std::size_t sum = 0;
  std::pair<std::size_t, std::string_view> largest;
  for (const plan::Buffer &buffer : function.buffers()) {
    if (!buffer.has_variable()) continue;
    const std::size_t bytes = sizes.of(buffer.bytes());
    sum += bytes;
    largest = std::max(largest, {bytes, buffer.variable().name()});
  }
  const std::uint64_t total = memoryLimits().total;
  if (sum == 0 || sum + arena <= total) return;
  throw OutOfMemory(fmt::format(
      "out of memory: the variables need {} MiB, of which '{}' takes {} MiB, and a step on {} "
      "samples needs {} MiB more, but there are {} MiB in all",
      sum >> 20, largest.second, largest.first >> 20, sizes.batch, arena >> 20, total >> 20));
}

ArenaLayout layOutArena(const plan::Function &function, const Sizes &sizes,
                        const ArenaOptions &options) {
  std::vector<Block> blocks(function.buffers_size());
  int time = 0;
  for (const plan::Port &feed : function.feeds()) blocks[feed.operand().buffer()].useAt(time);
  markUses(function.steps(), time, blocks);
  for (const plan::Port &fetch : function.fetches()) blocks[fetch.operand().buffer()].useAt(kEnd);

  std::vector<Block *> apart;
  apart.reserve(blocks.size());
  for (const std::uint32_t buffer : options.front) apart.push_back(&blocks[buffer]);
  std::vector<Block *> waiting;
  const std::vector<std::size_t> bytes = bytesOfBuffers(function, sizes);
  for (int index = 0; index < function.buffers_size(); ++index) {
    const plan::Buffer &buffer = function.buffers(index);
    if (buffer.storage_case() != plan::Buffer::STORAGE_NOT_SET) continue;
    Block &block = blocks[index];
    block.bytes = (bytes[index] + options.alignment - 1) / options.alignment * options.alignment;
    block.last = std::min(block.last, kEnd - options.rest) + options.rest;
    if (std::ranges::count(options.front, index) > 0) continue;
    (block.bytes < options.smallestShared ? apart : waiting).push_back(&block);
  }

  ArenaLayout layout;
  const auto grow = [&](const Block &block) {
    layout.bytes = std::max(layout.bytes, block.offset + block.bytes);
    if (layout.bytes > kMostBytes) {
      fail("a batch of {} samples is too large for this program", sizes.batch);
    }
  };
  for (Block *block : apart) {
    block->offset = layout.bytes;
    grow(*block);
  }
  for (Block *block : waiting) block->offset = layout.bytes;

  // The largest buffers go first, each to the lowest gap that is free for its whole life.
  std::ranges::stable_sort(waiting, std::greater(), &Block::bytes);
  std::vector<const Block *> placed;  // By offset.
  for (Block *block : waiting) {
    for (const Block *other : placed) {
      if (other->last < block->first || block->last < other->first) continue;
      if (block->offset + block->bytes <= other->offset) break;
      block->offset = std::max(block->offset, other->offset + other->bytes);
    }
    placed.insert(std::ranges::upper_bound(placed, block->offset, {}, &Block::offset), block);
    grow(*block);
  }
  for (const Block &block : blocks) layout.offsets.push_back(block.offset);
  return layout;
}

Tensor allocateArena(const Sizes &sizes, std::size_t bytes) try {
  return {DType::Bool, {static_cast<std::int64_t>(bytes)}};
} catch (const OutOfMemory &) {
  failAllocation(fmt::format("a step on {} samples", sizes.batch), bytes);
}

}  // namespace fleet::runtime
