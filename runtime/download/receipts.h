#pragma once

#include <filesystem>
#include <set>
#include <span>
#include <string>

#include "runtime/download/file_lists.h"
#include "runtime/download/local_folder.h"

namespace fleet::download {

/// The record of which files of a local folder came from which archive.
class Receipts {
 public:
  explicit Receipts(const LocalFolder &folder) : folder_(folder) {}

  /// Whether this version of the archive has been unpacked, and all its members still exist.
  [[nodiscard]] bool isUnpacked(const ListedFile &archive) const;
  void record(const ListedFile &archive, std::span<const StagedFile> members) const;

  /// Marks the members of an archive as out of date, if it has been unpacked.
  void retire(const std::string &archive) const;
  /// Removes the members of retired archives and the files `unlisted`, unless they are `listed` or
  /// belong to another archive.
  void removeRetired(std::set<std::string> unlisted, const std::set<std::string> &listed) const;

 private:
  const LocalFolder &folder_;
};

}  // namespace fleet::download
