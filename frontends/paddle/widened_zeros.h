#pragma once

// A model's single 0 becomes zeros of a larger shape where a branch or a loop needs one shape. That
// changes no result as long as the model only broadcasts it.

#include "ir/program.h"

namespace fleet::paddle {

void markWidenedZero(mlir::Value zeros);

/// Throws if the number of elements of a marked value can change a result. Removes the marks.
void checkWidenedZeros(mlir::Block &block, const std::string &file);

}  // namespace fleet::paddle
