#pragma once

#include "llvm/ADT/StringRef.h"

namespace fleet::passes {

/// Marks a parameter whose gradient is neither clipped nor counted in a global norm.
constexpr llvm::StringLiteral kUnclippedAttr = "unclipped";
/// Marks a variable in which a metric counts. A test that uses the metric still writes it.
constexpr llvm::StringLiteral kCountsAttr = "counts";
/// On a parameter: its clip, for an optimizer that has none.
constexpr llvm::StringLiteral kClipAttr = "clip";
/// On a parameter that gets no moving average.
constexpr llvm::StringLiteral kUnaveragedAttr = "unaveraged";

/// The variable that holds the moving average of a parameter.
inline std::string averageName(llvm::StringRef parameter) { return parameter.str() + "_ema_0"; }

}  // namespace fleet::passes
