#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "fleet/tensor.h"

namespace fleet {

/// Writes a safetensors file, replacing `path` atomically. Equal tensors give equal bytes.
void save_safetensors(const std::filesystem::path &path,
                      const std::map<std::string, Tensor> &tensors);

/// Reads a safetensors file, whichever tool wrote it. F16, BF16 and F64 become float32; integers
/// of 8 and 16 bits become int32, and U32 int64. The file need not be trusted: if it is malformed,
/// the Error names the file and the cause.
[[nodiscard]] std::map<std::string, Tensor> load_safetensors(const std::filesystem::path &path);

}  // namespace fleet
