#include "passes/mesh/cuts.h"

namespace fleet::passes {

#define GEN_PASS_DEF_DECLAREMESH
#include "passes/passes.h.inc"

namespace {

struct DeclareMesh : impl::DeclareMeshBase<DeclareMesh> {
  using DeclareMeshBase::DeclareMeshBase;

  void runOnOperation() override {
    if (failed(declare())) signalPassFailure();
  }

  LogicalResult declare() {
    ModuleOp module = getOperation();
    if (stageOf(module) != Stage::Forward || !findFunc(module, kStartup) || Mesh::of(module))
      return mlir::emitError(module.getLoc(), "a mesh needs a program for one process");
    for (VarOp var : module.getOps<VarOp>()) {
      if (!var.getTable()) continue;
      return mlir::emitError(var.getLoc())
             << "sharding, pipeline and tensor_parallel cannot be combined with is_distributed: "
             << "servers divide a table such as @" << var.getName();
    }
    const std::optional<Mesh> mesh = Mesh::withDegrees(trainers, pipeline, sharding, tensor);
    if (!mesh || !mesh->isValid()) {
      return mlir::emitError(module.getLoc(),
                             "a mesh has up to 4096 trainers, which its degrees must divide");
    }
    mesh->declareIn(module);
    return success();
  }
};

}  // namespace
}  // namespace fleet::passes
