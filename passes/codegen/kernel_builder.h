#pragma once

#include "passes/codegen/scalar.h"

namespace fleet::passes {

/// Builds the loops, vectors and memory accesses of a kernel, for any device.
class KernelBuilder : public ScalarBuilder {
 public:
  using Values = SmallVector<Value>;
  using LoopBody = llvm::function_ref<Values(Value index, ValueRange carried)>;

  /// The most that an aligned access needs.
  static constexpr int64_t kAlignedBytes = 16;

  using ScalarBuilder::ScalarBuilder;

  LLVM::LLVMFuncOp function() const { return function_; }

  /// Returns what the last iteration carries out.
  Values loop(Value from, Value to, int64_t step, ValueRange initial, LoopBody body);
  Values loop(Value from, Value to, Value step, ValueRange initial, LoopBody body);
  void forEach(Value from, Value to, int64_t step, llvm::function_ref<void(Value)> body);
  void forEach(int64_t from, int64_t to, int64_t step, llvm::function_ref<void(Value)> body);

  /// `element` itself for a width of 1.
  static Type vectorOf(Type element, int64_t width);
  Value splat(Value scalar, int64_t width);
  Value acrossLanes(Reduction kind, Value lanes);
  /// `value`, or zeros unless the scalar `condition` holds. It takes no branch.
  Value keepIf(Value condition, Value value);

  // `offset` counts elements. If it is a vector, these gather and scatter. A boolean is a byte.
  // An `aligned` vector starts at a multiple of its size.
  Value load(Value base, Value offset, Type type, bool aligned = false);
  void store(Value value, Value base, Value offset, Value mask = {}, bool aligned = false);
  Value address(Value base, Value offset, Type element);

 protected:
  LLVM::LLVMFuncOp function_;

 private:
  Type inMemory(Type type);
};

}  // namespace fleet::passes
