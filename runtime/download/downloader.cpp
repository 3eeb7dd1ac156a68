#include "fleet/downloader.h"

#include <functional>
#include <string>
#include <system_error>

#include "runtime/base/fail.h"
#include "runtime/download/folder_sync.h"
#include "runtime/download/local_folder.h"
#include "runtime/download/settings.h"
#include "runtime/download/source.h"

namespace fleet::utils {
namespace {

namespace fs = std::filesystem;
using download::FolderSync;
using download::LocalFolder;
using download::ProgressReporter;
using download::Settings;

void checkOptions(const DownloadOptions &options) {
  if (options.local_path.empty()) fail("local_path is empty; the working folder is '.'");
  if (options.process_num < 1) fail("process_num is {}; it must be 1 or more", options.process_num);
  if (options.shard_num == -1 && options.shard_id == -1) return;
  if (options.shard_id < 0 || options.shard_id >= options.shard_num) {
    fail("shard_id is {} and shard_num is {}; give an id from 0 to shard_num - 1, or -1 for both",
         options.shard_id, options.shard_num);
  }
}

fs::path inLockedFolder(const DownloadOptions &options, download::Seconds lockTimeout,
                        const std::function<void(LocalFolder &, ProgressReporter &)> &work) {
  checkOptions(options);
  try {
    ProgressReporter progress(options.progress);
    LocalFolder folder(options.local_path, lockTimeout, progress);
    work(folder, progress);
  } catch (const std::system_error &error) {
    fail("cannot download to {}: {}", options.local_path.string(), error.what());
  }
  return options.local_path;
}

Settings fetchSettings(const std::string &url, LocalFolder &folder, ProgressReporter &progress) {
  const std::size_t slash = url.rfind('/');
  const std::string name = download::confine(url.substr(slash + 1), url);
  if (name.empty() || slash <= url.find("//") + 1) fail("{} does not name a YAML file", url);
  const Settings defaults{.bosPath = url.substr(0, slash)};
  const auto source = download::makeWebSource(defaults);
  const fs::path file =
      FolderSync(*source, folder, progress, defaults.retries).fetch({.name = name});
  return download::readSettings(file, source->locate(name), "bos_path");
}

}  // namespace

fs::path Downloader::download_from_bos(const fs::path &fs_yaml,
                                       const DownloadOptions &options) const {
  const bool remote = download::isWebAddress(fs_yaml);
  Settings settings = remote ? Settings() : download::readSettings(fs_yaml, fs_yaml, "bos_path");
  return inLockedFolder(options, settings.lockTimeout,
                        [&](LocalFolder &folder, ProgressReporter &progress) {
                          if (remote) settings = fetchSettings(fs_yaml, folder, progress);
                          const auto source = download::makeWebSource(settings);
                          FolderSync(*source, folder, progress, settings.retries).update(options);
                        });
}

fs::path Downloader::download_from_hdfs(const fs::path &fs_yaml,
                                        const DownloadOptions &options) const {
  const Settings settings = download::readSettings(fs_yaml, fs_yaml, "data_path");
  return inLockedFolder(
      options, settings.lockTimeout, [&](LocalFolder &folder, ProgressReporter &progress) {
        const auto source = download::makeHadoopSource(settings, folder.scratch());
        FolderSync(*source, folder, progress, settings.retries).update(options);
      });
}

}  // namespace fleet::utils
