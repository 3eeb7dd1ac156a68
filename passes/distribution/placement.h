#pragma once

// Which rows of which parameter each server holds.

#include "passes/passes.h"

namespace fleet::passes {

/// Rows `begin` up to, but not including, `end` of a parameter.
struct Shard {
  VarOp parameter;
  int64_t begin = 0;
  int64_t end = 0;
  int server = 0;
  /// The shard's number among the parameter's, unless it is the whole parameter.
  std::optional<uint64_t> block;

  bool isWhole() const { return !block; }
  /// The name of this shard's part of `whole`, such as "w.block0".
  std::string name(const llvm::Twine &whole) const;
  /// The payload of this shard's part of the parameter's value or gradient.
  PayloadAttr payload(PayloadKind kind) const;
  /// This shard's part of a tensor of the parameter's shape. Other types are returned as they are.
  RankedTensorType cut(RankedTensorType type) const;
};

/// The shards of each parameter, in order of their rows.
using Placement = llvm::MapVector<StringRef, SmallVector<Shard, 2>>;

struct PlacementOptions {
  int servers = 1;
  int64_t minBlockSize = 1;
  bool hashNames = false;  ///< A parameter's name, not its turn, gives its first server.
  llvm::function_ref<bool(VarOp)> staysWhole;
};

/// Cuts parameters as Paddle's transpiler does, into at most one block a server, and deals the
/// blocks out in turn. A parameter of fewer than two `minBlockSize` stays whole. A `table` has a
/// shard of its own type on each server.
Placement place(ArrayRef<VarOp> parameters, const PlacementOptions &options);

}  // namespace fleet::passes
