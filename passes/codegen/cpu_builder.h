#pragma once

#include "passes/codegen/scalar.h"

namespace fleet::passes {

/// Builds a function that the CPU runtime can call:
///
///   void kernel(void *const *buffers, const int64_t *sizes, int64_t begin, int64_t end);
class CpuBuilder : public ScalarBuilder {
 public:
  using Values = SmallVector<Value>;
  using LoopBody = llvm::function_ref<Values(Value index, ValueRange carried)>;

  /// Starts a function that is in no module yet.
  CpuBuilder(mlir::MLIRContext *context, StringRef name);

  LLVM::LLVMFuncOp function() const { return function_; }
  Value buffer(unsigned number);
  Value size(unsigned number);
  Value begin() { return function_.getArgument(2); }
  Value end() { return function_.getArgument(3); }

  /// Returns what the last iteration carries out.
  Values loop(Value from, Value to, int64_t step, ValueRange initial, LoopBody body);
  void forEach(Value from, Value to, int64_t step, llvm::function_ref<void(Value)> body);
  void forEach(int64_t from, int64_t to, int64_t step, llvm::function_ref<void(Value)> body);

  /// `element` itself for a width of 1.
  static Type vectorOf(Type element, int64_t width);
  Value splat(Value scalar, int64_t width);
  /// `value`, or zeros unless the scalar `condition` holds. It takes no branch.
  Value keepIf(Value condition, Value value);

  // `offset` counts elements. If it is a vector, these gather and scatter. A boolean is a byte.
  Value load(Value base, Value offset, Type type);
  void store(Value value, Value base, Value offset, Value mask = {});
  Value address(Value base, Value offset, Type element);

 private:
  Type inMemory(Type type);

  LLVM::LLVMFuncOp function_;
};

}  // namespace fleet::passes
