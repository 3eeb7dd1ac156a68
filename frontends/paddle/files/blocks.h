#pragma once

// The blocks of a program. An op with a body names a block in its attribute `sub_block`, and lists
// in its output `Out` the outer variables that the block may change.

#include <optional>

#include "frontends/paddle/files/program.pb.h"

namespace fleet::paddle {

/// How deep blocks may nest.
inline constexpr int kDeepestBlock = 64;

/// The number of the op's block, if it has one.
[[nodiscard]] std::optional<int> bodyOf(const OpDesc &op);

/// Numbers the ops from 1, block after block. Throws unless the blocks form a tree.
void numberOps(ProgramDesc &program, const std::string &file);

/// Removes the ops that no fetch needs, and leaves in the `Out` of an op with a body only what is
/// needed. Exporters carry each local variable of a function through its loops and branches, and
/// begin most of them with a filler of another shape. An op without outputs stays.
void dropUnneeded(ProgramDesc &program);

}  // namespace fleet::paddle
