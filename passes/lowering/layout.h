#pragma once

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/passes.h"

namespace fleet::passes {

// Each order also says where the other one moves a dimension.
constexpr std::array<int64_t, 4> kToChannelsLast = {0, 2, 3, 1};
constexpr std::array<int64_t, 4> kToChannelsFirst = {0, 3, 1, 2};

inline RankedTensorType permuted(Type type, ArrayRef<int64_t> order) {
  const Extents shape = shapeOf(type);
  return tensorType(mlir::applyPermutation(ArrayRef(shape), order),
                    mlir::getElementTypeOrSelf(type));
}

/// A transpose, or a free reshape if only dimensions of size 1 change places.
inline Value transposed(Builder &b, Value x, ArrayRef<int64_t> order) {
  const Extents shape = shapeOf(x);
  const auto moved = llvm::filter_to_vector(order, [&](int64_t dim) { return shape[dim] != 1; });
  if (llvm::is_sorted(moved)) return b.reshape(x, shapeOf(permuted(x.getType(), order)));
  return b.transpose(x, order);
}

}  // namespace fleet::passes
