#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

struct gzFile_s;

namespace fleet {

/// Reads a plain or gzipped file from its start. Every Error names the file.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path &path);

  [[nodiscard]] const std::string &name() const { return name_; }

  /// The length of the contents, if it is known without reading them. For a gzipped file or a pipe
  /// it is not.
  [[nodiscard]] std::optional<std::uint64_t> size() const { return size_; }

  /// Returns the number of bytes read, which is short of `buffer` only at the end of the file.
  /// Gzip's checksum is verified on reaching the end.
  [[nodiscard]] std::size_t read(std::span<std::uint8_t> buffer);

 private:
  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s *)> file_;
  std::optional<std::uint64_t> size_;
};

/// The files and folders in `folder`, sorted by name, except those whose names begin with `.` and
/// those that Windows and macOS hide.
[[nodiscard]] std::vector<std::filesystem::directory_entry> listEntries(
    const std::filesystem::path &folder);

/// Names files for a message: the first file, and how many others there are.
[[nodiscard]] std::string nameFiles(const std::vector<std::filesystem::path> &files);

}  // namespace fleet
