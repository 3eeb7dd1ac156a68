#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "fleet/downloader.h"
#include "runtime/download/file_lists.h"
#include "runtime/download/local_folder.h"
#include "runtime/download/progress_reporter.h"
#include "runtime/download/receipts.h"
#include "runtime/download/source.h"

namespace fleet::download {

/// Brings a local folder up to date with a remote one.
class FolderSync {
 public:
  FolderSync(const Source &source, LocalFolder &folder, ProgressReporter &progress,
             std::optional<int> retries)
      : source_(source), folder_(folder), progress_(progress), retries_(retries) {}

  void update(const utils::DownloadOptions &options);

  /// Fetches a file, with retries, and returns where it lies among the downloader's own files.
  [[nodiscard]] std::filesystem::path fetch(const ListedFile &file);

 private:
  void attempt(const ListedFile &file, const std::filesystem::path &partial);
  void fetchAndInstall(const ListedFile &file);
  void updateArchive(const ListedFile &archive);
  /// Removes what an earlier download from this source has left, and is not `listed` any more.
  void removeOutdated(const std::vector<ListedFile> &listed);

  const Source &source_;
  LocalFolder &folder_;
  ProgressReporter &progress_;
  std::optional<int> retries_;
  Receipts receipts_{folder_};
};

}  // namespace fleet::download
