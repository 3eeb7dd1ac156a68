#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fleet/error.h"

struct gzFile_s;

namespace fleet {

/// An Error that skipping the line where it arose would not mend.
class FileError : public Error {
 public:
  using Error::Error;
};

/// Reads a plain or gzipped file from its start. Every Error names the file.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path &path);

  [[nodiscard]] const std::string &name() const { return name_; }

  /// The length of the contents, if known without reading them: not for gzip or a pipe.
  [[nodiscard]] std::optional<std::uint64_t> size() const { return size_; }

  /// Returns the number of bytes read, which is short of `buffer` only at the end of the file.
  /// Gzip's checksum is verified on reaching the end.
  [[nodiscard]] std::size_t read(std::span<std::uint8_t> buffer);

 private:
  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s *)> file_;
  std::optional<std::uint64_t> size_;
};

/// The files in `folder`, sorted by name, except those whose names begin with `_` or `.`.
[[nodiscard]] std::vector<std::filesystem::path> listFiles(const std::filesystem::path &folder);

/// The most that reading `path` can give, if it is gzipped. For a pipe, it is 0.
[[nodiscard]] std::uint64_t mostBytesIn(const std::filesystem::path &path);

/// Throws unless this machine's memory could hold `bytes` of data from `file`.
void requireMemory(const InputFile &file, std::uint64_t bytes);
void requireMemory(const std::string &file, std::uint64_t bytes);

}  // namespace fleet
