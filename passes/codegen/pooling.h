#pragma once

#include "passes/codegen/scalar.h"

namespace fleet::passes {

/// Gives the element of a pooling op's operand at a pixel, in the sample and channel at hand.
using PixelLoader = llvm::function_ref<Value(Value operand, Value row, Value column)>;
/// Gives the value of a size.
using SizeLoader = llvm::function_ref<Value(const Extent &)>;

/// Computes the results of a pooling op, or of its gradient, at one pixel. Windows are unrolled.
SmallVector<Value, 2> emitPooling(ScalarBuilder &b, Operation *op, Value row, Value column,
                                  PixelLoader load, SizeLoader sizeOf);

}  // namespace fleet::passes
