#pragma once

// One iteration of a `fleet.kernel`, as scalar arithmetic on the elements that it touches.

#include "passes/codegen/scalar.h"

namespace fleet::passes {

/// A tensor that a kernel reads or writes.
struct KernelBuffer {
  Value tensor;
  /// If it is accessed at the loops' own indices: the loop of each dimension whose size is not 1.
  /// Otherwise the body computes indices, and loads or stores by itself.
  std::optional<SmallVector<unsigned>> loops;
  /// In the body: the current element if there are `loops`, and else the whole memref.
  mlir::BlockArgument handle;
  /// For a result with `loops`: its new element.
  Value element;
  std::optional<Reduction> reduction;
  /// For a result that changes part of a tensor: that tensor's number among the inputs.
  std::optional<unsigned> target;
};

struct KernelBody {
  explicit KernelBody(KernelOp kernel);

  Extents loops;  ///< None has size 1.
  SmallVector<bool> isReduced;
  SmallVector<KernelBuffer> inputs;
  SmallVector<KernelBuffer> outputs;
  /// Sizes and offsets that are given at run time, and their i64 handles.
  SmallVector<std::pair<Extent, mlir::BlockArgument>> extents;
  /// Has no terminator. Its arguments are the handles.
  Block block;
};

mlir::MemRefType memrefType(ArrayRef<Extent> shape, Type element);

}  // namespace fleet::passes
