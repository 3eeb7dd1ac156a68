#pragma once

// Where in a program a difference comes from. Each answer is an op, its role and its source line.

#include "passes/passes.h"

namespace fleet::checking {

/// Describes the first op of the faulty program that the sound program does not have with the same
/// operands or, if there is none, the first op that the faulty program lacks. Returns an empty
/// string if the programs are the same.
[[nodiscard]] std::string firstChange(mlir::ModuleOp faultyProgram, mlir::ModuleOp soundProgram);

/// Describes the op that computes a variable's new value or, with `atStartup`, its first value.
[[nodiscard]] std::string writerOf(mlir::ModuleOp program, llvm::StringRef variable,
                                   bool atStartup);

}  // namespace fleet::checking
