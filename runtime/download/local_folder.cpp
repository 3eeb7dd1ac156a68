#include "runtime/download/local_folder.h"

#include <map>

#include "runtime/base/fail.h"
#include "runtime/base/files.h"

namespace fleet::download {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStateFolder = ".fleet-download";

fs::path makeStateFolder(const fs::path &root) {
  requireWritableDirectory(root);
  fs::create_directory(root / kStateFolder);
  return root / kStateFolder;
}

/// Works out what each name will be as the staged files are moved in, and throws at a clash.
void checkRoom(const fs::path &root, std::span<const StagedFile> stagedFiles,
               std::string_view place) {
  using Type = fs::file_type;
  std::map<std::string, Type> types;
  const auto typeOf = [&](const std::string &name) -> Type & {
    const auto [entry, added] = types.try_emplace(name);
    if (added) entry->second = fs::symlink_status(root / name).type();
    return entry->second;
  };
  for (const auto &[name, file] : stagedFiles) {
    fs::path folder;
    for (const fs::path &part : file.empty() ? fs::path(name) : fs::path(name).parent_path()) {
      folder /= part;
      Type &type = typeOf(folder);
      if (type == Type::not_found) type = Type::directory;
      if (type == Type::directory) continue;
      fail("{}: cannot write '{}', since '{}' is a {}, not a folder", place, name,
           (root / folder).string(), type == Type::symlink ? "symbolic link" : "file");
    }
    if (file.empty()) continue;
    Type &type = typeOf(name);
    if (type == Type::directory) {
      fail("{}: cannot write '{}', since '{}' is a folder", place, name, (root / name).string());
    }
    type = fs::symlink_status(file).type();
  }
}

}  // namespace

std::string confine(std::string_view name, std::string_view place) {
  fs::path inside;
  for (const fs::path &part : fs::path(name)) {
    if (part.is_absolute() || part == "..") {
      fail("{}: '{}' could lead outside the folder; names must be relative, with no '..'", place,
           name);
    }
    if (inside.empty() && part == kStateFolder) {
      fail("{}: '{}' is reserved for the downloader's own files", place, name);
    }
    if (!part.empty() && part != ".") inside /= part;
  }
  return inside;
}

LocalFolder::LocalFolder(const fs::path &root, Seconds lockTimeout,
                         const ProgressReporter &progress)
    : root_(root),
      state_(makeStateFolder(root)),
      earlierCompletion_(lastCompletion()),
      lock_(state_ / "lock", root, lockTimeout, progress) {
  fs::remove_all(scratch());
  fs::create_directory(scratch());
}

LocalFolder::~LocalFolder() {
  std::error_code ignored;
  fs::remove_all(scratch(), ignored);
}

fs::path LocalFolder::kept(std::string_view kind, std::string_view name) const {
  fs::path path = state_ / kind / name;
  fs::create_directories(path.parent_path());
  return path;
}

fs::path LocalFolder::scratch() const { return state_ / "scratch"; }

void LocalFolder::install(std::span<const StagedFile> stagedFiles, std::string_view place) {
  const std::scoped_lock lock(installing_);
  checkRoom(root_, stagedFiles, place);
  for (const auto &[name, file] : stagedFiles) {
    noteAdvance();
    const fs::path target = root_ / name;
    fs::create_directories(file.empty() ? target : target.parent_path());
    if (!file.empty()) fs::rename(file, target);
  }
}

void LocalFolder::remove(const std::string &name, const std::set<std::string> &wanted) const {
  for (fs::path above = fs::path(name).parent_path(); !above.empty(); above = above.parent_path()) {
    if (!fs::is_directory(fs::symlink_status(root_ / above))) return;
  }
  for (fs::path entry = name; !entry.empty() && !wanted.contains(entry);
       entry = entry.parent_path()) {
    const fs::path path = root_ / entry;
    if (fs::is_directory(fs::symlink_status(path)) && !fs::is_empty(path)) return;
    fs::remove(path);
  }
}

bool LocalFolder::wasLastCompletedFrom(const std::string &origin) const {
  return lastCompletion().starts_with(origin + '\n');
}

bool LocalFolder::justCompleted(const std::string &origin) const {
  return lastCompletion() != earlierCompletion_ && wasLastCompletedFrom(origin);
}

void LocalFolder::markCompleted(const std::string &origin) const {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  writeFile(state_ / "completed", fmt::format("{}\n{}\n", origin, now.count()));
}

std::string LocalFolder::lastCompletion() const {
  return fs::exists(state_ / "completed") ? readFile(state_ / "completed") : "";
}

}  // namespace fleet::download
