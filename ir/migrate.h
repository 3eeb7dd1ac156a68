#pragma once

#include "ir/ops.h"

namespace fleet::ir {

/// Brings a verified program that was read from text to the current version. Version 1 kept facts
/// in names such as `w@GRAD.block0`, and this is the only code that parses those. A program with no
/// version gets the facts that its names imply and that it does not state, and keeps no version.
void migrate(ModuleOp program);

}  // namespace fleet::ir
