#pragma once

#include "llvm/ADT/StringMap.h"
#include "passes/codegen/kernel_cache.h"
#include "passes/lowering/target.h"

namespace fleet::passes {

/// Registers what compileKernels() needs in a context.
void registerMachineCodeDialects(mlir::DialectRegistry &registry);

/// Compiles each finished function of the program's `module @kernels`, in parallel. Returns by name
/// an object file for a processor, or PTX for a GPU. Each defines one function, `fleet_kernel`.
FailureOr<llvm::StringMap<std::string>> compileKernels(ModuleOp program, const Target &target,
                                                       const KernelCache &cache);

}  // namespace fleet::passes
