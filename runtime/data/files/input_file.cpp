#include "runtime/data/files/input_file.h"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "runtime/base/fail.h"
#include "runtime/base/progress.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;

/// Whether a system hides such a file: Windows' notes on downloads and folders, and macOS's icons.
bool isHidden(std::string_view name) {
  return name.starts_with('.') || name.ends_with("Zone.Identifier") || name == "desktop.ini" ||
         name == "Thumbs.db" || name == "Icon\r";
}

}  // namespace

InputFile::InputFile(const fs::path &path)
    : name_(path.string()), file_(gzopen(path.c_str(), "rbe"), gzclose) {
  if (!file_) fail("cannot read {}: {}", name_, std::generic_category().message(errno));
  gzbuffer(file_.get(), 128 << 10);
  std::error_code error;
  const std::uint64_t size = fs::file_size(path, error);
  if (!error && gzdirect(file_.get()) != 0) size_ = size;
}

std::size_t InputFile::read(std::span<std::uint8_t> buffer) {
  runtime::noteProgress();
  const std::size_t count = gzfread(buffer.data(), 1, buffer.size(), file_.get());
  int status = Z_OK;
  const char *message = gzerror(file_.get(), &status);  // zlib's message begins with the path.
  if (status == Z_BUF_ERROR) fail("{} is truncated: its gzip stream ends early", name_);
  if (status == Z_DATA_ERROR) fail("corrupt gzip data in {}", message);
  if (status != Z_OK) fail("cannot read {}", message);
  return count;
}

std::vector<fs::directory_entry> listEntries(const fs::path &folder) {
  std::vector<fs::directory_entry> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    if (!isHidden(entry->path().filename().native())) entries.push_back(*entry);
  }
  if (error) fail("cannot read the folder {}: {}", folder.string(), error.message());
  std::ranges::sort(entries, {}, [](const auto &entry) -> auto & { return entry.path().native(); });
  return entries;
}

std::string nameFiles(const std::vector<fs::path> &files) {
  if (files.empty()) return "an empty list of files";
  if (files.size() == 1) return files[0].string();
  return fmt::format("{} and {} more", files[0].string(), files.size() - 1);
}

}  // namespace fleet
