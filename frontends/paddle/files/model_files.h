#pragma once

// Finding and reading the files of a model that Paddle has saved. None of them is trusted.

#include <filesystem>
#include <map>
#include <optional>

#include "fleet/tensor.h"
#include "frontends/paddle/files/program.pb.h"

namespace fleet::paddle {

/// The program's file for a path that is it, its folder or its prefix. Null if there is none.
[[nodiscard]] std::optional<std::filesystem::path> findProgram(const std::filesystem::path &path);

/// The first block, which has a fetch.
[[nodiscard]] BlockDesc readProgram(const std::filesystem::path &file);

/// Narrow integers become int64, and all floats float32. Null for a type that Fleet lacks.
[[nodiscard]] std::optional<DType> dtypeOfNumber(std::int64_t number);
[[nodiscard]] Shape declaredShape(const VarDesc &var);
[[nodiscard]] bool isParameter(const VarDesc &var);

/// The file that should hold all parameters. Null if each has its own.
[[nodiscard]] std::optional<std::filesystem::path> combinedFileOf(
    const std::filesystem::path &program);

/// Throws unless each parameter is there, with its declared type and shape.
[[nodiscard]] std::map<std::string, Tensor> readParameters(
    const BlockDesc &block, const std::filesystem::path &program,
    const std::optional<std::filesystem::path> &combined);

}  // namespace fleet::paddle
