#pragma once

// Paddle saves buffers, frozen parameters and trained ones alike. This tells them apart.

#include <set>

#include "frontends/paddle/files/model_files.h"

namespace fleet::paddle {

/// Those of a program's `weights` that training must leave alone. The `.pdiparams.info` of
/// `jit.save` names them. For any that it does not list, the name or the values may show it.
[[nodiscard]] std::set<std::string> findFixedVariables(
    const std::filesystem::path &program, const std::map<std::string, Tensor> &weights);

}  // namespace fleet::paddle
