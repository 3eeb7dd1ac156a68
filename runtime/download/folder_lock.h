#pragma once

#include <filesystem>
#include <thread>

#include "runtime/download/open_file.h"
#include "runtime/download/progress_reporter.h"
#include "runtime/download/settings.h"

namespace fleet::download {

/// A lock among processes. Its holder writes its progress to the lock's file, so that waiting
/// processes can tell a long download from one that is stuck.
class FolderLock {
 public:
  /// Waits for the lock of `folder`. Throws if its holder makes no progress for `timeout`.
  FolderLock(const std::filesystem::path &file, const std::filesystem::path &folder,
             Seconds timeout, const ProgressReporter &progress);

 private:
  OpenFile file_;
  std::jthread reporter_;  ///< This field is last, so that its thread ends while the lock is held.
};

}  // namespace fleet::download
