#pragma once

// Which dimensions of a forward pass must be divided together, if one of them is.

#include "ir/sharding_rule.h"
#include "passes/mesh/cuts.h"

namespace fleet::passes {

/// The dimensions that the ops' factors connect, such as all that count one layer's hidden units.
struct DimensionGroup {
  struct Member {
    Value value;
    unsigned dim;
    int64_t unit = 1;  ///< The positions that stay together, such as the features of a head.
  };

  SmallVector<Member> members;
  SmallVector<std::pair<Operation *, Factor>> factors;  ///< In the order of the program.
  llvm::SetVector<VarOp> variables;
  /// The units of the shortest member. A longer member holds several runs of that many, as a fused
  /// projection does.
  int64_t units = 0;
  Operation *obstacle = nullptr;  ///< An op that needs a member whole.

  /// The elements of the variables.
  [[nodiscard]] int64_t elements() const;
};

/// The groups that have a variable, in the order of the program. Only the `needed` ops count.
/// `fleet.combine` gives a maximum no gradient, so an op that takes one is an obstacle unless
/// `allowsMaxima`.
std::vector<DimensionGroup> findDimensionGroups(Block &main, const DenseSet<Operation *> &needed,
                                                bool allowsMaxima);

}  // namespace fleet::passes
