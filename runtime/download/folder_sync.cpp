#include "runtime/download/folder_sync.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <functional>
#include <future>
#include <thread>
#include <vector>

#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/base/retry.h"
#include "runtime/download/md5.h"
#include "runtime/download/unpack.h"

namespace fleet::download {
namespace {

namespace fs = std::filesystem;

/// With the usual pauses, a busy server gets two and a half minutes.
constexpr int kBusyRetries = 10;
constexpr Seconds kLongestRetryAfter{600};

std::uintmax_t sizeOf(const fs::path &file) { return fs::exists(file) ? fs::file_size(file) : 0; }

/// After a failure, the files under way are finished and no more are begun.
void forEachInParallel(const std::vector<ListedFile> &files, std::size_t threads,
                       const std::function<void(const ListedFile &)> &work) {
  std::atomic<std::size_t> next = 0;
  const auto drain = [&] {
    try {
      for (std::size_t i = next++; i < files.size(); i = next++) work(files[i]);
    } catch (...) {
      next = files.size();
      throw;
    }
  };
  std::vector<std::future<void>> workers(std::min(threads, files.size()));
  for (auto &worker : workers) worker = std::async(std::launch::async, drain);
  for (auto &worker : workers) worker.get();
}

}  // namespace

void FolderSync::update(const utils::DownloadOptions &options) {
  // A process that waited for another download reuses that download's lists and plain files.
  const std::string origin = source_.locate("");
  const bool shared = folder_.justCompleted(origin);
  const auto obtain = [&](const char *list) {
    return shared ? folder_.kept("lists", list) : fetch({.name = list});
  };
  const std::array<StagedFile, 2> lists{
      {{kArchiveList, obtain(kArchiveList)}, {kPlainList, obtain(kPlainList)}}};
  const auto archives = readArchiveList(lists[0].file, source_.locate(kArchiveList));
  std::vector<ListedFile> files =
      readPlainList(lists[1].file, source_.locate(kPlainList), archives);
  if (archives.empty() && files.empty()) {
    fail("neither {} nor {} lists a file", source_.locate(kArchiveList), kPlainList);
  }

  std::vector<ListedFile> listed = files;
  listed.insert(listed.end(), archives.begin(), archives.end());
  if (shared) files.clear();
  const std::size_t stride = std::max(options.shard_num, 1);
  for (std::size_t i = std::max(options.shard_id, 0); i < archives.size(); i += stride) {
    if (!receipts_.isUnpacked(archives[i])) files.push_back(archives[i]);
  }
  progress_.expect(files.size());
  forEachInParallel(files, options.process_num, [&](const ListedFile &file) {
    if (file.md5.empty()) {
      fetchAndInstall(file);
    } else {
      updateArchive(file);
    }
    progress_.finish(file.name);
  });

  removeOutdated(listed);
  if (!shared) {
    for (const auto &[name, file] : lists) writeFile(folder_.kept("lists", name), readFile(file));
    folder_.install(lists, origin);
    folder_.markCompleted(origin);
  }
  progress_.say(folder_.root().string() + " is complete");
}

fs::path FolderSync::fetch(const ListedFile &file) {
  const fs::path partial = folder_.kept("partial", file.name);
  const std::string location = source_.locate(file.name);
  std::uintmax_t furthest = sizeOf(partial);
  for (int failures = 0;; ++failures) {
    noteAdvance();
    try {
      attempt(file, partial);
      return partial;
    } catch (const TransientError &error) {
      if (!file.md5.empty() && sizeOf(partial) > furthest) {
        furthest = sizeOf(partial);
        failures = 0;
      }
      const auto *busy = dynamic_cast<const BusyError *>(&error);
      const Seconds asked = busy != nullptr ? busy->retryAfter : Seconds(0);
      if (failures >= retries_.value_or(busy != nullptr ? kBusyRetries : kRetries))
        fail("cannot download {}: {}", location, error.what());
      if (asked > kLongestRetryAfter) {
        fail("cannot download {}: {}, and asks for a wait of {} s, over the limit of {} s",
             location, error.what(), asked.count(), kLongestRetryAfter.count());
      }
      const Seconds pause = std::max(pauseBeforeRetry(failures), asked);
      progress_.say(
          fmt::format("trying {} again in {} s: {}", location, pause.count(), error.what()));
      std::this_thread::sleep_for(pause);
    } catch (const Error &error) {
      fail("cannot download {}: {}", location, error.what());
    }
  }
}

void FolderSync::attempt(const ListedFile &file, const fs::path &partial) {
  // Only a checksum can show that two parts are of the same file.
  if (file.md5.empty()) fs::remove(partial);
  const bool resumed = sizeOf(partial) > 0;
  source_.fetch(file.name, partial, progress_);
  if (file.md5.empty()) return;

  const std::string md5 = md5OfFile(partial);
  if (md5 == file.md5) return;
  fs::remove(partial);
  if (!resumed) fail("its MD5 is {}, but {} says {}", md5, kArchiveList, file.md5);
  attempt(file, partial);
}

void FolderSync::fetchAndInstall(const ListedFile &file) {
  folder_.install(std::array{StagedFile{file.name, fetch(file)}}, source_.locate(file.name));
}

void FolderSync::updateArchive(const ListedFile &archive) {
  const fs::path path = folder_.root() / archive.name;
  if (!fs::is_regular_file(path) || md5OfFile(path) != archive.md5) fetchAndInstall(archive);

  const std::vector<StagedFile> members =
      unpack(path, folder_.scratch() / "members" / archive.name);
  receipts_.retire(archive.name);
  folder_.install(members, path.string());
  receipts_.record(archive, members);
}

void FolderSync::removeOutdated(const std::vector<ListedFile> &listed) {
  std::set<std::string> names{kArchiveList, kPlainList};
  for (const ListedFile &file : listed) names.insert(file.name);
  std::set<std::string> unlisted;
  // The files of another source may share the folder, and are not this one's to remove.
  if (folder_.wasLastCompletedFrom(source_.locate(""))) {
    const fs::path archives = folder_.kept("lists", kArchiveList);
    const fs::path plain = folder_.kept("lists", kPlainList);
    for (const auto &earlier :
         {readArchiveList(archives, archives), readPlainList(plain, plain, {})}) {
      for (const ListedFile &file : earlier) {
        if (names.contains(file.name)) continue;
        receipts_.retire(file.name);
        unlisted.insert(file.name);
      }
    }
  }
  receipts_.removeRetired(std::move(unlisted), names);
}

}  // namespace fleet::download
