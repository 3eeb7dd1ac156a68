#pragma once

#include <filesystem>

namespace fleet::utils {

struct DownloadOptions {
  std::filesystem::path local_path = "./";
  /// Shard i of n takes archives i, i + n, ... of filelist.txt. By default, all archives are taken.
  int shard_num = -1;
  int shard_id = -1;
  int process_num = 10;  ///< How many files are fetched at once.
  bool progress = true;  ///< Whether to report on standard error.
};

/// Fetches the remote folder that a YAML file names: the files of its meta.txt, and the archives of
/// its filelist.txt, which are verified and unpacked. docs/reference/download.md gives the formats.
///
/// Both calls return `local_path` once the data are complete, and otherwise throw an Error. They
/// continue what an earlier call left undone, and processes that share a folder take turns.
///
///   auto folder = Downloader().download_from_bos("imagenet.yaml", {.local_path = "data"});
class Downloader {
 public:
  /// Downloads over HTTP or HTTPS. `fs_yaml` may itself be a URL.
  std::filesystem::path download_from_bos(const std::filesystem::path &fs_yaml,
                                          const DownloadOptions &options = {}) const;

  /// Downloads by running `hadoop fs`.
  std::filesystem::path download_from_hdfs(const std::filesystem::path &fs_yaml,
                                           const DownloadOptions &options = {}) const;
};

}  // namespace fleet::utils
