#pragma once

// Builds a parameter server's program from the update of a program that has not been split.

#include "passes/distribution/placement.h"

namespace fleet::passes {

/// A value that the update of a parameter takes from the trainers.
struct Upload {
  Value value;          ///< As the update uses it.
  StringRef parameter;  ///< Empty for a number that every server needs.
};

/// The name under which such a number travels.
constexpr llvm::StringLiteral kCommonUpload = "@COMMON@";

/// What the servers take over.
struct ServerWork {
  FuncOp startup;
  SmallVector<Operation *> update;  ///< The ops of `@main` that move, in order.
  SmallVector<Upload> uploads;
  Placement placement;
  llvm::SetVector<StringRef> tables;  ///< The parameters of which trainers get only some rows.
  bool sendsEachStep = true;
  /// The variables that the update uses, and the parameter that each belongs to. The owner is
  /// empty for one that all servers keep, such as the learning rate.
  llvm::MapVector<VarOp, StringRef> owners;
};

constexpr llvm::StringLiteral kTrainerRole = "trainer";

/// The first op in `root`, or `root` itself, that cannot work on a block of a parameter's rows.
/// Null if all can.
Operation *findOpThatMixesRows(Operation *root);

/// Fills the empty `role` of server `index`.
LogicalResult buildServer(const ServerWork &work, RoleOp role, int index);

}  // namespace fleet::passes
