#pragma once

#include <filesystem>
#include <string>

namespace fleet::download {

/// The MD5 of a file, in lower-case hexadecimal.
[[nodiscard]] std::string md5OfFile(const std::filesystem::path &path);

}  // namespace fleet::download
