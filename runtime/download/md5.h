#pragma once

#include <filesystem>
#include <string>

namespace fleet::download {

/// In lower-case hexadecimal.
[[nodiscard]] std::string md5OfFile(const std::filesystem::path &path);

}  // namespace fleet::download
