#pragma once

// Which dimensions of a forward pass must be cut together, if one of them is.

#include "passes/mesh/cuts.h"

namespace fleet::passes {

/// Dimensions that stand for the same thing, such as the hidden units of one layer.
struct Factor {
  struct Member {
    Value value;
    unsigned dim;
  };

  SmallVector<Member> members;
  llvm::SetVector<VarOp> variables;
  /// That of the shortest member. A longer one holds several runs, as fused projections do.
  int64_t extent = 0;
  int64_t unit = 1;  ///< Positions that stay together, such as the features of a head.
  bool isMultiplied = false;
  Operation *obstacle = nullptr;  ///< An op that needs it whole.

  [[nodiscard]] int64_t elements() const;
};

/// The factors that have a variable, in the order of the program. Only the `needed` ops count.
std::vector<Factor> findFactors(Block &main, const DenseSet<Operation *> &needed);

}  // namespace fleet::passes
