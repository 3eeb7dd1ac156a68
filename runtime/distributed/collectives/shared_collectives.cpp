#include "runtime/distributed/collectives/shared_collectives.h"

#include <algorithm>

#include "runtime/distributed/cluster/blocks.h"

namespace fleet::runtime::collectives {
namespace {

constexpr std::size_t kSlotFloats = Board::kSlotSize / sizeof(float);

/// Up to this many floats in all members' blocks together, a second meeting costs more than it
/// saves.
constexpr std::size_t kOneRoundFloats = 8192;

void stage(Board &board, std::span<const std::byte> bytes, std::size_t offset = 0) {
  std::copy_n(bytes.data(), bytes.size(), board.draft() + offset);
}

void copySlot(const Board &board, int member, std::span<std::byte> out) {
  std::copy_n(board.slot(member), out.size(), out.data());
}

/// Each member that wants the result reduces all of `block`.
void reduceWhole(Board &board, std::span<float> block, Reduction reduction, bool wanted) {
  const std::span<const std::byte> bytes = std::as_bytes(block);
  stage(board, bytes);
  board.meet();
  // A member's own slot is slow to read while the others pull it into their caches.
  const auto operand = [&](int member) {
    return member == board.rank() && member < 2 ? bytes.data() : board.slot(member);
  };
  if (wanted) fold(board.size(), operand, reduction, block);
}

/// Each member reduces one slice of `block`, and hands out the result.
void reduceSlices(Board &board, std::span<float> block, Reduction reduction, bool wanted) {
  const std::size_t length = (block.size() + board.size() - 1) / board.size() * sizeof(float);
  const std::span<std::byte> bytes = std::as_writable_bytes(block);
  const auto slice = [&](int member) { return window(bytes, member * length, length); };
  const std::span<const std::byte> mine = slice(board.rank());
  const std::size_t offset = mine.data() - bytes.data();

  stage(board, bytes.first(offset));
  stage(board, bytes.subspan(offset + mine.size()), offset + mine.size());
  board.meet();
  const auto operand = [&](int member) {
    return member == board.rank() ? mine.data() : board.slot(member) + offset;
  };
  fold(board.size(), operand, reduction,
       {reinterpret_cast<float *>(board.draft()), mine.size() / sizeof(float)});
  board.meet();
  if (!wanted) return;
  for (int member = 0; member < board.size(); ++member) copySlot(board, member, slice(member));
}

void reduceBlocks(Board &board, std::span<float> values, Reduction reduction, bool wanted) {
  if (board.size() == 1) return;
  // Between two members, slices would move no fewer bytes from one to the other.
  const bool oneRound = board.size() == 2 || values.size() * board.size() <= kOneRoundFloats;
  for (std::size_t offset = 0; offset == 0 || offset < values.size(); offset += kSlotFloats) {
    const std::span<float> block = window(values, offset, kSlotFloats);
    (oneRound ? reduceWhole : reduceSlices)(board, block, reduction, wanted);
  }
}

}  // namespace

void allReduce(Board &board, std::span<float> values, Reduction reduction) {
  reduceBlocks(board, values, reduction, /*wanted=*/true);
}

void reduce(Board &board, std::span<float> values, Reduction reduction) {
  reduceBlocks(board, values, reduction, /*wanted=*/board.rank() == 0);
}

void reduceScatter(Board &board, std::span<const float> terms, std::span<float> own) {
  const std::size_t length = kSlotFloats / board.size();
  for (std::size_t offset = 0; offset < own.size(); offset += length) {
    const auto termsFor = [&](int member) {
      return std::as_bytes(window(terms.subspan(member * own.size(), own.size()), offset, length));
    };
    for (int member = 0; member < board.size(); ++member) {
      if (member != board.rank()) stage(board, termsFor(member), member * length * sizeof(float));
    }
    board.meet();
    const auto operand = [&](int member) {
      return member == board.rank() ? termsFor(member).data()
                                    : board.slot(member) + board.rank() * length * sizeof(float);
    };
    fold(board.size(), operand, Reduction::Sum, window(own, offset, length));
  }
}

void broadcast(Board &board, std::span<std::byte> bytes) {
  if (board.size() == 1) return;
  for (std::size_t offset = 0; offset == 0 || offset < bytes.size(); offset += Board::kSlotSize) {
    const std::span<std::byte> block = window(bytes, offset, Board::kSlotSize);
    if (board.rank() == 0) stage(board, block);
    board.meet();
    if (board.rank() != 0) copySlot(board, 0, block);
  }
}

void allGather(Board &board, std::span<const std::byte> mine, std::span<const std::size_t> sizes,
               std::span<std::byte> all) {
  const std::size_t longest = std::ranges::max(sizes);
  for (std::size_t offset = 0; offset == 0 || offset < longest; offset += Board::kSlotSize) {
    stage(board, window(mine, offset, Board::kSlotSize));
    board.meet();
    std::size_t start = 0;
    for (int member = 0; member < board.size(); ++member) {
      copySlot(board, member, window(all.subspan(start, sizes[member]), offset, Board::kSlotSize));
      start += sizes[member];
    }
  }
}

}  // namespace fleet::runtime::collectives
