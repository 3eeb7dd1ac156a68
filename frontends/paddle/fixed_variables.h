#pragma once

// Paddle saves buffers, frozen parameters and trained ones alike. This file tells them apart.

#include <set>

#include "frontends/paddle/files/model_files.h"

namespace fleet::paddle {

/// Finds the `weights` that training must leave alone. The `.pdiparams.info` of `jit.save` names
/// them. A weight that the file does not list is judged by its name and its values.
[[nodiscard]] std::set<std::string> findFixedVariables(
    const std::filesystem::path &program, const std::map<std::string, Tensor> &weights);

}  // namespace fleet::paddle
