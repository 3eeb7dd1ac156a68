#pragma once

// Launches as the stages of GPU kernels: their sizes, and which of them share a kernel.

#include "passes/codegen/dialects.h"

namespace fleet::passes {

/// A launch, with the sizes that it gives its generic. The iterations of the parallel loops are
/// items, and those of the reduced loops are an item's terms.
struct GpuStage {
  GpuStage(LaunchOp launch, linalg::GenericOp generic);

  Extent items() const { return count(false); }
  Extent terms() const { return count(true); }
  bool reduces() const { return llvm::is_contained(isReduced, true); }
  bool reducesLast() const { return !loops.empty() && isReduced.back(); }
  /// Whether the body stores at indices that it computes.
  bool scatters() const;
  /// The tensor that a memref argument stands for.
  Value tensorOf(mlir::BlockArgument memref) const;

  mutable LaunchOp launch;
  mutable linalg::GenericOp generic;
  Extents loops;
  SmallVector<bool> isReduced;
  DenseMap<Value, Extents> shapes;  ///< Of each memref.

 private:
  Extent count(bool reduced) const;
};

/// The stages of one kernel. If there are several, the first has an item for each row, and the
/// others need only their own row of what came before. They run where the last one was.
using GpuStages = SmallVector<GpuStage, 1>;

/// Groups the launches of a block. `genericOf` gives each one's generic.
std::vector<GpuStages> groupStages(Block &block,
                                   llvm::function_ref<linalg::GenericOp(LaunchOp)> genericOf);

/// `tensor`, or what it is a reshape of.
Value beforeReshapes(Value tensor);

}  // namespace fleet::passes
