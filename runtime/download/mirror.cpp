#include "runtime/download/mirror.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <fstream>
#include <functional>
#include <future>
#include <thread>
#include <vector>

#include "runtime/download/md5.h"
#include "runtime/download/unpack.h"
#include "runtime/fail.h"
#include "runtime/files.h"

namespace fleet::download {
namespace {

namespace fs = std::filesystem;

constexpr Seconds kFirstPause{0.5};
constexpr Seconds kLongestPause{30};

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

void Mirror::update(const utils::DownloadOptions &options) {
  // Processes that waited for another take its lists and plain files.
  const std::string origin = source_.locate("");
  const bool shared = folder_.justCompleted(origin);
  const auto obtain = [&](const char *list) {
    return shared ? folder_.kept("lists", list) : fetch({.name = list});
  };
  const std::array<Arrival, 2> lists{
      {{kArchiveList, obtain(kArchiveList)}, {kPlainList, obtain(kPlainList)}}};
  const auto archives = readArchiveList(lists[0].file, source_.locate(kArchiveList));
  std::vector<ListedFile> files =
      readPlainList(lists[1].file, source_.locate(kPlainList), archives);
  if (archives.empty() && files.empty()) {
    fail("neither {} nor {} lists a file", source_.locate(kArchiveList), kPlainList);
  }

  if (shared) files.clear();
  const std::size_t stride = std::max(options.shard_num, 1);
  for (std::size_t i = std::max(options.shard_id, 0); i < archives.size(); i += stride) {
    if (!isUnpacked(archives[i])) files.push_back(archives[i]);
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

  if (!shared) {
    for (const auto &[name, file] : lists) writeFile(folder_.kept("lists", name), readFile(file));
    folder_.install(lists, origin);
    folder_.markCompleted(origin);
  }
  progress_.say(folder_.root().string() + " is complete");
}

fs::path Mirror::fetch(const ListedFile &file) {
  const fs::path partial = folder_.kept("partial", file.name);
  const std::string location = source_.locate(file.name);
  std::uintmax_t furthest = sizeOf(partial);
  for (int failures = 0;; ++failures) {
    try {
      attempt(file, partial);
      return partial;
    } catch (const TransientError &error) {
      if (!file.md5.empty() && sizeOf(partial) > furthest) {
        furthest = sizeOf(partial);
        failures = 0;
      }
      if (failures >= retries_) fail("cannot download {}: {}", location, error.what());
      progress_.say(fmt::format("trying {} again: {}", location, error.what()));
      std::this_thread::sleep_for(std::min(kFirstPause * std::exp2(failures), kLongestPause));
    } catch (const Error &error) {
      fail("cannot download {}: {}", location, error.what());
    }
  }
}

void Mirror::attempt(const ListedFile &file, const fs::path &partial) {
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

void Mirror::fetchAndInstall(const ListedFile &file) {
  folder_.install(std::array{Arrival{file.name, fetch(file)}}, source_.locate(file.name));
}

// An unpacked archive has a receipt: its MD5 and its members' names, each ended by a zero byte.
void Mirror::updateArchive(const ListedFile &archive) {
  const fs::path path = folder_.root() / archive.name;
  if (!fs::is_regular_file(path) || md5OfFile(path) != archive.md5) fetchAndInstall(archive);

  const std::vector<Arrival> members = unpack(path, folder_.scratch() / "members" / archive.name);
  std::string receipt = archive.md5 + '\0';
  for (const Arrival &member : members) receipt.append(member.name).push_back('\0');
  const fs::path receiptFile = folder_.kept("receipts", archive.name);
  fs::remove(receiptFile);
  folder_.install(members, path.string());
  writeFile(receiptFile, receipt);
}

bool Mirror::isUnpacked(const ListedFile &archive) const {
  std::ifstream receipt(folder_.kept("receipts", archive.name), std::ios::binary);
  std::string field;
  if (!std::getline(receipt, field, '\0') || field != archive.md5) return false;
  while (std::getline(receipt, field, '\0')) {
    if (!fs::exists(fs::symlink_status(folder_.root() / field))) return false;
  }
  return true;
}

}  // namespace fleet::download
