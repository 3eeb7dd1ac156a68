#pragma once

#include "runtime/executor/binding.h"

namespace fleet::runtime {

/// Where a function's temporary buffers lie in one block of memory.
struct ArenaLayout {
  std::vector<std::size_t> offsets;  ///< By buffer. Unused for variables and constants.
  std::size_t bytes = 0;
};

/// Buffers share memory unless their lives overlap. Feeds live from the start, and fetches to the
/// end.
[[nodiscard]] ArenaLayout layOutArena(const plan::Function &function, const Sizes &sizes);

}  // namespace fleet::runtime
