#include "passes/codegen/cpu_builder.h"

namespace fleet::passes {

CpuBuilder::CpuBuilder(mlir::MLIRContext *context, StringRef name) : KernelBuilder(context) {
  const Type pointer = getType<LLVM::LLVMPointerType>();
  const auto type = LLVM::LLVMFunctionType::get(getType<LLVM::LLVMVoidType>(),
                                                {pointer, pointer, getI64Type(), getI64Type()});
  function_ = make<LLVM::LLVMFuncOp>(name, type);
  setInsertionPointToStart(function_.addEntryBlock(*this));
  setInsertionPoint(make<LLVM::ReturnOp>(ValueRange()));
}

Value CpuBuilder::buffer(unsigned number) {
  return load(function_.getArgument(0), integer(number), getType<LLVM::LLVMPointerType>());
}

Value CpuBuilder::size(unsigned number) {
  return load(function_.getArgument(1), integer(number), getI64Type());
}

}  // namespace fleet::passes
