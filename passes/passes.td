include "mlir/Pass/PassBase.td"
// An option that a field of the strategy sets has that field's default, as in `AmpConfig.dtype`.
include "passes/pipeline/strategy_defaults.td"

class Fleet_Pass<string flag> : Pass<"fleet-" # flag, "::mlir::ModuleOp">;

include "passes/training/passes.td"
include "passes/meta/passes.td"
include "passes/mesh/passes.td"
include "passes/distribution/passes.td"
include "passes/lowering/passes.td"
include "passes/codegen/passes.td"
