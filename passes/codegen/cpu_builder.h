#pragma once

#include "passes/codegen/kernel_builder.h"

namespace fleet::passes {

/// Builds a function that the CPU runtime can call:
///
///   void kernel(void *const *buffers, const int64_t *sizes, int64_t begin, int64_t end);
class CpuBuilder : public KernelBuilder {
 public:
  /// Starts a function that is in no module yet.
  CpuBuilder(mlir::MLIRContext *context, StringRef name);

  Value buffer(unsigned number);
  Value size(unsigned number);
  Value begin() { return function_.getArgument(2); }
  Value end() { return function_.getArgument(3); }
};

}  // namespace fleet::passes
