#pragma once

// Fleet's passes. docs/reference/passes.md describes them.

#include "fleet/job_mode.h"
#include "ir/builder.h"
#include "mlir/Pass/Pass.h"

namespace fleet::passes {

using namespace ir;  // NOLINT(google-build-using-namespace): passes are written in the dialect.

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/passes.h.inc"

}  // namespace fleet::passes
