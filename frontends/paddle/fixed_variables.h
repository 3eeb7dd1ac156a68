#pragma once

// Paddle saves buffers, frozen parameters and trained ones alike. This file tells them apart.

#include <set>

#include "frontends/paddle/files/model_files.h"

namespace fleet::paddle {

/// Finds the `weights` that training must leave alone. The `.pdiparams.info` of `jit.save` names
/// them, and so do `stops`, which say whose gradients the program stops. A weight that neither
/// lists is judged by its name and its values.
[[nodiscard]] std::set<std::string> findFixedVariables(const std::filesystem::path &program,
                                                       const std::map<std::string, Tensor> &weights,
                                                       std::map<std::string, bool> stops);

}  // namespace fleet::paddle
