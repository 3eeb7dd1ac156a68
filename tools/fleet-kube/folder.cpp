#include "tools/fleet-kube/folder.h"

#include <sys/stat.h>

#include "runtime/base/fail.h"
#include "runtime/base/files.h"

namespace fleet::kube {
namespace {

namespace fs = std::filesystem;

constexpr const char *kMark =
    "# Written by fleet-kube, which replaces this file at its next run.\n";

bool isOurs(const fs::path &path) {
  return fs::is_regular_file(fs::symlink_status(path)) && readFile(path).starts_with(kMark);
}

}  // namespace

void updateFolder(const fs::path &folder, std::span<const File> files) {
  requireWritableDirectory(folder);
  for (const File &file : files) {
    const fs::path path = folder / file.name;
    if (file.yaml && fs::exists(fs::symlink_status(path)) && !isOurs(path)) {
      fail("{} was not written by fleet-kube; move it, or choose another --jobname", path.string());
    }
  }
  const mode_t usual = umask(0);
  for (const File &file : files) {
    const fs::path path = folder / file.name;
    umask(file.secret ? S_IRWXG | S_IRWXO : usual);
    if (file.yaml) {
      writeFile(path, kMark + *file.yaml);
    } else if (isOurs(path)) {
      fs::remove(path);
    }
  }
  umask(usual);
}

}  // namespace fleet::kube
