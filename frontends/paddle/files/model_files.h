#pragma once

// Finding and reading the files of a model that Paddle has saved. None of them is trusted.

#include <filesystem>
#include <map>
#include <optional>

#include "fleet/tensor.h"
#include "frontends/paddle/files/program.pb.h"

namespace fleet::paddle {

/// Finds a program's file. `path` is the file itself, its folder or its prefix. Returns nothing if
/// there is no such file.
[[nodiscard]] std::optional<std::filesystem::path> findProgram(const std::filesystem::path &path);

/// Reads a program, and numbers its ops. Throws unless its first block has a fetch op.
[[nodiscard]] ProgramDesc readProgram(const std::filesystem::path &file);

/// The element type for one of Paddle's type numbers. Narrow integers become int64, and all floats
/// float32. Returns nothing for a type that Fleet lacks.
[[nodiscard]] std::optional<DType> dtypeOfNumber(std::int64_t number);
[[nodiscard]] Shape declaredShape(const VarDesc &var);
[[nodiscard]] bool isParameter(const VarDesc &var);
[[nodiscard]] bool isTensorArray(const VarDesc &var);

/// The file that should hold all parameters. Returns nothing if each parameter has its own file.
[[nodiscard]] std::optional<std::filesystem::path> combinedFileOf(
    const std::filesystem::path &program);

/// Reads the parameters. Throws unless each one is there, with its declared type and shape.
[[nodiscard]] std::map<std::string, Tensor> readParameters(
    const BlockDesc &block, const std::filesystem::path &program,
    const std::optional<std::filesystem::path> &combined);

}  // namespace fleet::paddle
