#pragma once

#include "frontends/paddle/files/program.pb.h"

namespace fleet::paddle {

/// Whether an op computes the same without this attribute, which its converter has not read.
[[nodiscard]] bool hasNoEffect(const OpDesc::Attribute &attribute);

}  // namespace fleet::paddle
