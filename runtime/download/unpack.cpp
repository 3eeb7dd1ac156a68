// libarchive only reads here: its disk writer changes the umask, which all threads share.

#include "runtime/download/unpack.h"

#include <archive.h>
#include <archive_entry.h>

#include <iterator>
#include <map>
#include <memory>
#include <string>

#include "runtime/base/fail.h"
#include "runtime/download/open_file.h"
#include "runtime/download/progress_reporter.h"

namespace fleet::download {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kBlockBytes = 256 << 10;

std::string textOf(const char *text) { return text ? text : ""; }

/// A `..` after a name is refused, since that name may be another link.
bool staysInside(const fs::path &link, const fs::path &target) {
  auto depth = std::distance(link.begin(), link.end()) - 1;
  for (const fs::path &part : target) {
    if (part == "..") {
      if (--depth < 0) return false;
    } else if (part != ".") {
      depth = 0;
    }
  }
  return target.is_relative();
}

class Unpacker {
 public:
  explicit Unpacker(const fs::path &path) : name_(path.string()) {
    archive_read_support_format_tar(reader_.get());
    archive_read_support_filter_gzip(reader_.get());
    archive_read_support_filter_bzip2(reader_.get());
    archive_read_support_filter_xz(reader_.get());
    archive_read_support_filter_zstd(reader_.get());
    check(archive_read_open_filename(reader_.get(), path.c_str(), kBlockBytes));
  }

  std::vector<StagedFile> run(const fs::path &staging) {
    std::vector<StagedFile> stagedFiles;
    for (archive_entry *entry = nullptr;;) {
      const int status = archive_read_next_header(reader_.get(), &entry);
      noteAdvance();
      if (status == ARCHIVE_EOF) return stagedFiles;
      // libarchive warns of names that the locale cannot spell, but still gives their bytes.
      if (status != ARCHIVE_WARN) check(status);

      StagedFile staged{.name = confine(textOf(archive_entry_pathname(entry)), name_)};
      if (archive_entry_filetype(entry) != AE_IFDIR) {
        if (staged.name.empty()) fail("{}: a member has no name", name_);
        staged.file = staging / std::to_string(stagedFiles.size());
        write(entry, staged);
      }
      if (!staged.name.empty()) stagedFiles.push_back(std::move(staged));
    }
  }

 private:
  void write(archive_entry *entry, const StagedFile &staged) {
    const auto &[member, file] = staged;
    if (const char *original = archive_entry_hardlink(entry)) {
      const std::string place = fmt::format("{}, hard link '{}'", name_, member);
      const auto found = files_.find(confine(original, place));
      if (found == files_.end()) fail("{}: '{}' is not a file in this archive", place, original);
      fs::create_hard_link(found->second, file);
      files_[member] = file;
    } else if (archive_entry_filetype(entry) == AE_IFLNK) {
      const std::string target = textOf(archive_entry_symlink(entry));
      if (!staysInside(member, target)) {
        fail("{}: the symbolic link '{}' to '{}' could lead outside the folder", name_, member,
             target);
      }
      fs::create_symlink(target, file);
    } else if (archive_entry_filetype(entry) == AE_IFREG) {
      const bool executable = (archive_entry_perm(entry) & S_IXUSR) != 0;
      const OpenFile out(file, O_WRONLY | O_CREAT | O_EXCL, executable ? 0777 : 0666);
      check(archive_read_data_into_fd(reader_.get(), out.get()));
      // A sparse file may end in a hole.
      if (ftruncate(out.get(), archive_entry_size(entry)) != 0) {
        fail("cannot unpack {}: {}", name_, describe(errno));
      }
      files_[member] = file;
    } else {
      fail("{}: '{}' is not a file, a folder or a link", name_, member);
    }
  }

  void check(int status) const {
    if (status == ARCHIVE_OK) return;
    const int error = archive_errno(reader_.get());
    const bool ofSystem = error > 0 && error != EILSEQ && error != EINVAL;
    fail("cannot unpack {} as a tar archive: {}{}", name_,
         textOf(archive_error_string(reader_.get())), ofSystem ? ": " + describe(error) : "");
  }

  std::string name_;
  std::unique_ptr<archive, int (*)(archive *)> reader_{archive_read_new(), archive_read_free};
  std::map<std::string, fs::path> files_;  ///< What a hard link may name.
};

}  // namespace

std::vector<StagedFile> unpack(const fs::path &archive, const fs::path &staging) {
  fs::create_directories(staging);
  return Unpacker(archive).run(staging);
}

}  // namespace fleet::download
