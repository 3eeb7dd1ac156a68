#pragma once

#include "llvm/ADT/StringMap.h"
#include "passes/passes.h"
#include "runtime/plan/plan.pb.h"

namespace fleet::passes {

/// Turns a lowered function into steps on buffers. Its names become the fetches, in the order of
/// `fetches`. `objects` holds the machine code of its kernels.
FailureOr<plan::Function> emitPlan(FuncOp function, ArrayRef<std::string> fetches,
                                   const llvm::StringMap<std::string> &objects);

}  // namespace fleet::passes
