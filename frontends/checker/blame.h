#pragma once

// Where in a program a difference comes from. Each answer is an op, its role and its source line.

#include "passes/passes.h"

namespace fleet::checking {

/// The first op of the faulty program that the sound one does not have with the same operands or,
/// if there is none, the first that it lacks. Empty if they are the same.
[[nodiscard]] std::string firstChange(mlir::ModuleOp faultyProgram, mlir::ModuleOp soundProgram);

/// The op that computes a variable's new value, or the first value with `atStartup`.
[[nodiscard]] std::string writerOf(mlir::ModuleOp program, llvm::StringRef variable,
                                   bool atStartup);

}  // namespace fleet::checking
