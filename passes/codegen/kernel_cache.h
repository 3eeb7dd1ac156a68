#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace fleet::passes {

/// Machine code on disk, by a hash of what it was compiled from. Any number of processes may share
/// the folder. Whatever goes wrong with it is a miss, never an error.
class KernelCache {
 public:
  /// An empty path keeps nothing.
  explicit KernelCache(std::filesystem::path directory) : directory_(std::move(directory)) {}

  /// Entries that are damaged, or that another user could have written, are not found.
  [[nodiscard]] std::optional<std::string> find(std::string_view source) const;
  void store(std::string_view source, std::string_view code) const;

 private:
  std::filesystem::path directory_;
};

/// $FLEET_CACHE_DIR if that is set, and otherwise `fleet` in the user's cache folder.
std::filesystem::path defaultCacheDirectory();

}  // namespace fleet::passes
