#pragma once

#include "llvm/ADT/StringRef.h"

namespace fleet::passes {

/// Marks a parameter whose gradient is neither clipped nor counted in a global norm.
constexpr llvm::StringLiteral kUnclippedAttr = "unclipped";

}  // namespace fleet::passes
