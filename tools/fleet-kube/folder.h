#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

namespace fleet::kube {

struct File {
  std::string name;
  std::optional<std::string> yaml;  ///< The file's text, or nothing if this job has no such file.
  bool secret = false;              ///< Whether only the file's owner may read it.
};

/// Writes the files that the job has, and removes the others if an earlier run wrote them. Throws
/// before any change if a file that no run wrote is in the way.
void updateFolder(const std::filesystem::path &folder, std::span<const File> files);

}  // namespace fleet::kube
