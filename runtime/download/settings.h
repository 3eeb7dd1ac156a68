#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace fleet::download {

using Seconds = std::chrono::duration<double>;

/// What the YAML file says. Text that it does not give is empty.
struct Settings {
  std::string bosPath;
  std::string caFile;

  std::string dataPath;
  std::string hadoopHome;
  std::string javaHome;
  std::string fileSystem;
  std::string ugi;

  Seconds connectTimeout{30};
  Seconds stallTimeout{120};
  Seconds lockTimeout{1800};
  std::optional<int> retries;
};

/// Reads the YAML file. `name` names the file in errors.
[[nodiscard]] Settings readSettings(const std::filesystem::path &file, const std::string &name,
                                    std::string_view requiredKey);

}  // namespace fleet::download
