#pragma once

#include "passes/passes.h"

namespace fleet::passes {

/// Tells the user about the large parameters that a strategy has not divided.
class WholeParameters {
 public:
  /// Notes that `cause` keeps `parameter` whole, for a `reason` such as "needs all of its rows".
  /// The cause is the parameter itself if no op is. A parameter below 2²⁰ elements is left out.
  void add(VarOp parameter, Operation *cause, StringRef reason);

  /// Gives one warning for each line and kind of cause, such as
  /// "sharding leaves @w (1048576 elements) whole: 'fleet.matmul' needs all of its rows".
  void warn(StringRef strategy) const;

 private:
  using Cause = std::tuple<Location, mlir::OperationName, StringRef>;
  llvm::MapVector<Cause, SmallVector<VarOp>> parameters_;
};

}  // namespace fleet::passes
