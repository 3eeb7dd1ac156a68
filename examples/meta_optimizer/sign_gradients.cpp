// A meta-optimizer outside Fleet's own passes: it makes any optimizer see only the sign of each
// gradient (Bernstein et al., "signSGD", 2018). train.cpp links it; fleet-opt loads it as a plugin:
//
//   fleet-opt --load-pass-plugin=libsign_gradients.so --fleet-minimize="strategy=FILE" model.mlir

#include "mlir/Tools/Plugins/PassPlugin.h"
#include "passes/passes.h"

namespace {

namespace ir = fleet::ir;

struct SignGradients : mlir::PassWrapper<SignGradients, mlir::OperationPass<mlir::ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SignGradients)

  llvm::StringRef getArgument() const override { return "sign-gradients"; }
  llvm::StringRef getDescription() const override { return "Keeps only the gradients' signs"; }

  // The sign is not linear, so later passes complete each gradient across the trainers before it.
  void runOnOperation() override {
    getOperation().walk([](ir::GradOp gradient) {
      ir::Builder b(gradient);
      gradient.getValueMutable().set(b.apply<ir::SignOp>(b.dense(gradient.getValue())));
    });
  }
};

}  // namespace

void registerSignGradients() { mlir::PassRegistration<SignGradients>(); }

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "sign-gradients", "1", registerSignGradients};
}
