// fleet-opt: runs passes on a program. It follows the conventions of mlir-opt.

#include "ir/migrate.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ToolOutputFile.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "passes/pipeline/pipeline.h"

namespace {

/// Brings the program that was read to the current version, and then runs the user's passes. Those
/// are nested in this pass because `--pass-pipeline` replaces any pass that was added before it.
class MigrateAndRun : public mlir::PassWrapper<MigrateAndRun, mlir::OperationPass<>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(MigrateAndRun)

  explicit MigrateAndRun(mlir::OpPassManager passes) : passes_(std::move(passes)) {}

  void getDependentDialects(mlir::DialectRegistry &registry) const override {
    passes_.getDependentDialects(registry);
  }

  void runOnOperation() override {
    if (auto program = llvm::dyn_cast<mlir::ModuleOp>(getOperation())) fleet::ir::migrate(program);
    if (failed(runPipeline(passes_, getOperation()))) signalPassFailure();
  }

 private:
  mlir::OpPassManager passes_;
};

mlir::LogicalResult run(const std::string &inputName, const std::string &outputName,
                        mlir::DialectRegistry &registry) {
  const mlir::MlirOptMainConfig flags = mlir::MlirOptMainConfig::createFromCLOptions();
  mlir::MlirOptMainConfig config = flags;
  config.setPassPipelineSetupFn([&](mlir::PassManager &pm) {
    if (failed(flags.setupPassPipeline(pm))) return mlir::failure();
    auto all = std::make_unique<MigrateAndRun>(static_cast<const mlir::OpPassManager &>(pm));
    pm.clear();
    pm.addPass(std::move(all));
    return mlir::success();
  });

  std::string error;
  const bool onlyLists = flags.shouldShowDialects() || flags.shouldListPasses();
  auto input =
      onlyLists ? llvm::MemoryBuffer::getMemBuffer("") : mlir::openInputFile(inputName, &error);
  const auto output = input ? mlir::openOutputFile(outputName, &error) : nullptr;
  if (!output) {
    llvm::errs() << error << "\n";
    return mlir::failure();
  }
  if (mlir::failed(mlir::MlirOptMain(output->os(), std::move(input), registry, config)))
    return mlir::failure();
  output->keep();
  return mlir::success();
}

}  // namespace

int main(int argc, char **argv) {
  const llvm::InitLLVM llvm(argc, argv);
  fleet::passes::registerPipelines();
  mlir::DialectRegistry registry = fleet::passes::makeRegistry();
  const auto [input, output] =
      mlir::registerAndParseCLIOptions(argc, argv, "Runs passes on a Fleet program\n", registry);
  return mlir::asMainReturnCode(run(input, output, registry));
}
