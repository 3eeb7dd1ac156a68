#pragma once

#include "llvm/ADT/StringRef.h"

namespace fleet::ir {

/// On a `fleet.reduce max`: each of several equal maxima gets the whole gradient, and not a share.
constexpr llvm::StringLiteral kWholeToTiesAttr = "whole_to_ties";

}  // namespace fleet::ir
