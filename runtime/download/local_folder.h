#pragma once

#include <filesystem>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "runtime/download/folder_lock.h"
#include "runtime/download/progress_reporter.h"

namespace fleet::download {

/// Returns `name` without its `.` parts, and so empty for the folder itself. Throws an Error that
/// begins with `place` if it could lead out of the folder, or into the downloader's own files.
[[nodiscard]] std::string confine(std::string_view name, std::string_view place);

/// A finished file or link, and the name under which it is to be installed. If `file` is empty, the
/// name is a subfolder's.
struct StagedFile {
  std::string name;
  std::filesystem::path file;
};

/// The destination of a download, locked against other downloads for as long as this object lives.
class LocalFolder {
 public:
  /// Waits for the lock, unless its holder makes no progress for `lockTimeout`.
  LocalFolder(const std::filesystem::path &root, Seconds lockTimeout,
              const ProgressReporter &progress);
  ~LocalFolder();

  [[nodiscard]] const std::filesystem::path &root() const { return root_; }

  /// A path among the downloader's own files, which is kept for later downloads. Its parent folder
  /// exists.
  [[nodiscard]] std::filesystem::path kept(std::string_view kind, std::string_view name) const;

  /// A folder that starts empty and is removed at the end.
  [[nodiscard]] std::filesystem::path scratch() const;

  /// Moves files into place, each atomically. Moves none if one would pass through a link or
  /// replace a folder; that Error begins with `place`.
  void install(std::span<const StagedFile> stagedFiles, std::string_view place);

  /// Removes a file or an empty folder, and the folders that this empties, unless they are
  /// `wanted`. It does nothing if the name passes through a link.
  void remove(const std::string &name, const std::set<std::string> &wanted) const;

  [[nodiscard]] bool wasLastCompletedFrom(const std::string &origin) const;
  /// Whether a download from `origin` ended well since this one began to wait for the lock.
  [[nodiscard]] bool justCompleted(const std::string &origin) const;
  void markCompleted(const std::string &origin) const;

 private:
  [[nodiscard]] std::string lastCompletion() const;

  std::filesystem::path root_;
  std::filesystem::path state_;
  std::string earlierCompletion_;
  FolderLock lock_;
  std::mutex installing_;
};

}  // namespace fleet::download
