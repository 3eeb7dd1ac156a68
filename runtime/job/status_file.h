#pragma once

#include <filesystem>
#include <fstream>
#include <string>

namespace fleet::runtime {

/// An empty file that tells fleetrun something about this process, for as long as the object lives.
/// A killed process leaves the file.
class StatusFile {
 public:
  /// The path is `prefix`, a dot and `topic`. With an empty prefix, there is no file.
  StatusFile(const std::string &prefix, const char *topic)
      : path_(prefix.empty() ? "" : prefix + "." + topic) {
    if (!path_.empty()) std::ofstream(path_).close();
  }
  ~StatusFile() {
    std::error_code ignored;
    if (!path_.empty()) std::filesystem::remove(path_, ignored);
  }
  StatusFile(const StatusFile &) = delete;
  StatusFile &operator=(const StatusFile &) = delete;

  /// Empty if there is no file.
  [[nodiscard]] const std::filesystem::path &path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace fleet::runtime
