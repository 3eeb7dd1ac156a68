#pragma once

#include "llvm/ADT/StringMap.h"
#include "passes/codegen/kernel_cache.h"
#include "passes/passes.h"

namespace fleet::passes {

/// Registers what compileKernels() needs in a context.
void registerMachineCodeDialects(mlir::DialectRegistry &registry);

/// Compiles each vectorised function of the program's `module @kernels` for this processor, in
/// parallel. Returns their object files by name. Each defines one function, `fleet_kernel`.
FailureOr<llvm::StringMap<std::string>> compileKernels(ModuleOp program, const KernelCache &cache);

}  // namespace fleet::passes
