#pragma once

// An input's first dimension is always the batch, also where a script states its size. Paddle's
// scripts state that size both for samples, as in [32, 784], and for a value that all samples
// share, as in [2].

#include "fleet/program.h"
#include "ir/program.h"
#include "llvm/ADT/StringMap.h"

namespace fleet::frontend {

/// The shape of `x`, with the stated size in the place of the batch if all the inputs from which
/// `x` is computed state the same one. Other open sizes are -1.
[[nodiscard]] Shape statedShape(const Variable &x);

/// For a program whose batch is fed in parts: fails if it sums over inputs that may be the same in
/// each part, and so would count once for each part. `stated` has the inputs' stated first sizes.
///
/// An input holds samples if it is combined row by row with an input whose first size is open. If
/// no input has an open first size, an input holds samples if it is combined with the model's
/// variables. A mean or a maximum is right either way.
mlir::LogicalResult checkStatedSizes(ir::FuncOp main, const llvm::StringMap<int64_t> &stated);

/// For an error about the shape of `value`: how to declare the input from which it has its rows, if
/// that input has a stated size of 1, or one that another input lacks. Otherwise it is empty.
std::string adviceOnStatedSize(mlir::Value value, const llvm::StringMap<int64_t> &stated);

}  // namespace fleet::frontend
