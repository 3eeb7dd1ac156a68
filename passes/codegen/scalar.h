#pragma once

#include "passes/codegen/dialects.h"

namespace fleet::passes {

/// Builds the arithmetic inside a kernel. Indices are i64, and constant ones are folded.
class ScalarBuilder : public mlir::ImplicitLocOpBuilder {
 public:
  /// Kernels are shared by equal ops, so they have no source line.
  explicit ScalarBuilder(mlir::MLIRContext *context)
      : ImplicitLocOpBuilder(mlir::UnknownLoc::get(context), context) {}

  template <typename Op, typename... Args>
  Op make(Args &&...args) {
    return Op::create(*this, std::forward<Args>(args)...);
  }

  Value number(double value, Type type);
  Value integer(int64_t value) { return make<arith::ConstantIntOp>(value, 64); }

  Value add(Value lhs, Value rhs) { return createOrFold<arith::AddIOp>(lhs, rhs); }
  Value add(Value lhs, int64_t rhs) { return add(lhs, integer(rhs)); }
  Value mul(Value lhs, Value rhs) { return createOrFold<arith::MulIOp>(lhs, rhs); }
  Value mul(Value lhs, int64_t rhs) { return mul(lhs, integer(rhs)); }
  /// `lhs` must not be negative.
  Value div(Value lhs, int64_t rhs) { return createOrFold<arith::DivUIOp>(lhs, integer(rhs)); }
  Value clamp(Value value, int64_t least, Value most);
  Value clamp(Value value, int64_t least, int64_t most) {
    return clamp(value, least, integer(most));
  }
  /// 0 <= value < limit
  Value isBelow(Value value, Value limit);
  Value isBelow(Value value, int64_t limit) { return isBelow(value, integer(limit)); }
  Value both(Value lhs, Value rhs) { return createOrFold<arith::AndIOp>(lhs, rhs); }
  Value select(Value condition, Value lhs, Value rhs) {
    return createOrFold<arith::SelectOp>(condition, lhs, rhs);
  }

  /// One element of a primitive pointwise op.
  Value pointwise(Operation *op, ArrayRef<Value> operands);
  /// The number that `fleet.random` gives for this key and counter.
  Value uniform(Value key, Value counter);

  /// `value`, a scalar or a vector, with elements of another type.
  Value convert(Value value, Type element);
  /// The same from f32 to bf16, in integer arithmetic.
  Value roundToBf16(Value value);

  Value identity(Reduction kind, Type type);
  Value combine(Reduction kind, Value lhs, Value rhs);
  /// Combines one or more terms as a balanced tree, so the error grows only with its depth.
  Value combinePairwise(Reduction kind, int64_t count, llvm::function_ref<Value(int64_t)> term);

 private:
  Value floorDivide(Value lhs, Value rhs);
  Value compare(Predicate predicate, Value lhs, Value rhs);
};

}  // namespace fleet::passes
