#pragma once

#include "runtime/core/binding.h"

namespace fleet::runtime {

/// Where a function's temporary buffers lie in one block of memory.
struct ArenaLayout {
  std::vector<std::size_t> offsets;  ///< By buffer. Unused for variables and constants.
  std::size_t bytes = 0;
};

struct ArenaOptions {
  std::size_t alignment = Scratch::kAlignment;
  /// These buffers come first, in this order, and share memory with no other buffer.
  std::vector<std::uint32_t> front;
  // Sharing memory orders steps that could otherwise run side by side.
  std::size_t smallestShared = 0;  ///< Smaller buffers have memory of their own.
  int rest = 0;                    ///< Memory stays unused for this many steps after a last use.
};

/// Places the buffers, which share memory unless their lives overlap. Feeds live from the start,
/// and fetches to the end.
[[nodiscard]] ArenaLayout layOutArena(const plan::Function &function, const Sizes &sizes,
                                      const ArenaOptions &options = {});

/// Allocates an arena in the host's memory. If that fails, the OutOfMemory names the batch.
[[nodiscard]] Tensor allocateArena(const Sizes &sizes, std::size_t bytes);

/// Throws unless the host could hold the function's variables beside an arena of that many bytes.
/// Variables take no memory until a step writes them, so making them does not reveal a lack of
/// memory.
void requireRoomForVariables(const plan::Function &function, const Sizes &sizes, std::size_t arena);

}  // namespace fleet::runtime
