#include "runtime/data/input_file.h"

#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "runtime/fail.h"

namespace fleet {

namespace fs = std::filesystem;

InputFile::InputFile(const fs::path &path)
    : name_(path.string()), file_(gzopen(path.c_str(), "rbe"), gzclose) {
  if (!file_) fail("cannot read {}: {}", name_, std::generic_category().message(errno));
  gzbuffer(file_.get(), 128 << 10);
  std::error_code error;
  const std::uint64_t size = fs::file_size(path, error);
  if (!error && gzdirect(file_.get()) != 0) size_ = size;
}

std::size_t InputFile::read(std::span<std::uint8_t> buffer) {
  const std::size_t count = gzfread(buffer.data(), 1, buffer.size(), file_.get());
  int status = Z_OK;
  const char *message = gzerror(file_.get(), &status);  // It begins with the path.
  if (status == Z_BUF_ERROR) fail("{} is truncated: its gzip stream ends early", name_);
  if (status == Z_DATA_ERROR) fail("corrupt gzip data in {}", message);
  if (status != Z_OK) fail("cannot read {}", message);
  return count;
}

std::vector<fs::path> listFiles(const fs::path &folder) {
  std::vector<fs::path> files;
  std::error_code error;
  std::error_code ignored;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('_') || name.starts_with('.') || entry->is_directory(ignored)) continue;
    files.push_back(entry->path());
  }
  if (error) fail("cannot read the folder {}: {}", folder.string(), error.message());
  std::ranges::sort(files);
  return files;
}

std::uint64_t mostBytesIn(const fs::path &path) {
  constexpr std::uint64_t kBestRatio = 1032;  // Deflate spends two bits or more on 258 bytes.
  std::error_code error;
  const std::uint64_t size = fs::file_size(path, error);
  return error ? 0 : size * kBestRatio;
}

void requireMemory(const InputFile &file, std::uint64_t bytes) {
  requireMemory(file.name(), bytes);
}

void requireMemory(const std::string &file, std::uint64_t bytes) {
  const auto memory = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  if (bytes > memory) {
    throw FileError(
        fmt::format("{} is too large: the data need {} MiB of memory, and this machine has {} MiB",
                    file, bytes >> 20, memory >> 20));
  }
}

}  // namespace fleet
