#pragma once

// The functions through which the roles of an asynchronous job exchange parameters between steps.
// `fleet.func` says when each of them runs.

#include "ir/program.h"

namespace fleet::ir {

/// The part of a trainers' parameter that one server holds.
struct ServedBlock {
  VarOp parameter;    ///< The trainers' variable.
  VarOp part;         ///< The server's variable.
  int64_t begin = 0;  ///< The parameter's rows from `begin` up to, but not including, `end`.
  int64_t end = 0;

  [[nodiscard]] RoleOp server() const { return part->getParentOfType<RoleOp>(); }
};

/// The blocks of a program that has been split. Those of one parameter are together and in order.
SmallVector<ServedBlock> servedBlocks(ModuleOp program);

/// Gives each server a `@reply` that sends its dense blocks, and the trainers an `@on_reply_K` for
/// each server that writes those blocks into the parameters.
void addReplies(ModuleOp program);

/// Gives the roles geo's form of those functions, the trainers an `@exchange` that sends their
/// share of their changes, and each server a `@main` that adds the changes to its blocks.
void addGeoFunctions(ModuleOp program, int64_t trainers);

/// Has a server keep, in row `t` of `backups`, the values of `block` that trainer `t` last got.
/// The server must have its `@reply`.
void keepBackups(VarOp block, VarOp backups);

}  // namespace fleet::ir
