// fleet-opt: runs passes on a program. It follows the conventions of mlir-opt.

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "passes/pipeline/pipeline.h"

int main(int argc, char **argv) {
  fleet::passes::registerPipelines();
  mlir::DialectRegistry registry = fleet::passes::makeRegistry();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Runs passes on a Fleet program\n", registry));
}
