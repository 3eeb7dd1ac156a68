#pragma once

// A kernel that reads an input across its rows, as a transposition does, would gather one element
// from each of many cache lines. It reads square tiles along the rows instead, and turns them.

#include "passes/codegen/cpu_builder.h"
#include "passes/codegen/vector_body.h"

namespace fleet::passes {

/// Emits the kernel's loops over such tiles. Returns false, and emits nothing, if they do not fit.
bool emitTurnedTiles(CpuBuilder &b, const BoundKernel &kernel);

}  // namespace fleet::passes
