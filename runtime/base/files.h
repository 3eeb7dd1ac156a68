#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace fleet {

/// Whether a path begins with a scheme, as `hdfs://host/run` and `afs:/run` do.
[[nodiscard]] bool isUri(const std::filesystem::path &path);

/// Reads a whole file. Throws an Error that names the file if it cannot.
[[nodiscard]] std::string readFile(const std::filesystem::path &path);

/// The contents of the files in a folder and below it, by their paths within it. The map is empty
/// if the folder does not exist.
[[nodiscard]] std::map<std::string, std::string> filesIn(const std::filesystem::path &folder);

/// Writes `parts` one after another and replaces `path` atomically: a reader sees the old file or
/// the new one. A symbolic link to a file is replaced too, and its target, which others may share,
/// stays as it is. A pipe, a device or a descriptor such as /dev/stdout is written directly.
void writeFile(const std::filesystem::path &path, std::span<const std::string_view> parts);
void writeFile(const std::filesystem::path &path, std::string_view contents);

using ByteSink = std::function<void(std::span<const std::byte>)>;
using ByteSource = std::function<void(const ByteSink &)>;
/// Replaces `path` as writeFile() does, with the bytes that `produce` gives its sink. If `produce`
/// throws, the old file stays. A `durable` file is on the disk when the call returns.
void streamFile(const std::filesystem::path &path, const ByteSource &produce, bool durable = false);

/// Creates the folder if need be, and throws unless a file can be made in it.
void requireWritableDirectory(const std::filesystem::path &directory);

/// A new folder among the system's temporary files, which the destructor removes.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder &) = delete;
  ScratchFolder &operator=(const ScratchFolder &) = delete;

  [[nodiscard]] const std::filesystem::path &path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace fleet
