#include "runtime/base/files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <random>
#include <regex>
#include <system_error>

#include "runtime/base/fail.h"
#include "runtime/base/memory.h"
#include "runtime/base/progress.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;

std::error_code lastError() { return {errno, std::generic_category()}; }

fs::path temporaryIn(const fs::path &directory) {
  std::random_device random;
  return directory / fmt::format(".fleet-{:08x}{:08x}.tmp", random(), random());
}

std::error_code flushToDisk(const fs::path &path) {
  const int file = open(path.empty() ? "." : path.c_str(), O_RDONLY | O_CLOEXEC);
  // EINVAL comes from a file system that cannot sync this kind of file.
  const bool failed = file < 0 || (fsync(file) != 0 && errno != EINVAL);
  const std::error_code error = failed ? lastError() : std::error_code();
  if (file >= 0) close(file);
  return error;
}

/// Whether `path` leads to an open descriptor, as /dev/stdout does, even if the descriptor is a
/// plain file.
bool namesDescriptor(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int links = 0; links < kMostLinks; ++links) {
    const fs::path folder = fs::absolute(path, error).parent_path();
    struct statfs system{};
    if (statfs(folder.c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC) return true;
    if (!fs::is_symlink(path, error)) break;
    path = folder / fs::read_symlink(path, error);
  }
  return false;
}

std::error_code writeParts(const fs::path &path, const ByteSource &produce) {
  std::ofstream out(path, std::ios::binary | std::ios::app);
  if (!out) return lastError();
  std::error_code error;
  produce([&](std::span<const std::byte> part) {
    runtime::noteProgress();
    if (!error && !out.write(reinterpret_cast<const char *>(part.data()), std::ssize(part)))
      error = lastError();
  });
  if (error) return error;
  out.close();
  return out ? std::error_code() : lastError();
}

void requireLocal(const fs::path &path) {
  if (isUri(path))
    fail("cannot write to {}: only checkpoints can go to a URI; give a local path", path.string());
}

}  // namespace

bool isUri(const fs::path &path) {
  static const std::regex scheme("^[a-z][a-z0-9+.-]*:/");
  return std::regex_search(path.native(), scheme);
}

std::string readFile(const fs::path &path) try {
  std::ifstream in(path, std::ios::binary);
  std::string contents;
  std::array<char, 1 << 16> block{};
  while (in.read(block.data(), block.size()).gcount() > 0)
    contents.append(block.data(), in.gcount());
  if (!in.eof()) fail("cannot read {}: {}", path.string(), lastError().message());
  return contents;
} catch (...) {
  rethrowNamingMemory(path.string());
}

std::map<std::string, std::string> filesIn(const fs::path &folder) {
  std::map<std::string, std::string> files;
  if (!fs::is_directory(folder)) return files;
  for (const fs::directory_entry &entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) files[entry.path().lexically_relative(folder)] = readFile(entry);
  }
  return files;
}

void streamFile(const fs::path &path, const ByteSource &produce, bool durable) {
  requireLocal(path);
  std::error_code error;
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    error = std::make_error_code(std::errc::is_a_directory);
  } else if (fs::is_other(path, ignored) || namesDescriptor(path)) {
    error = writeParts(path, produce);
  } else {
    const fs::path temporary = temporaryIn(path.parent_path());
    try {
      error = writeParts(temporary, produce);
    } catch (...) {
      fs::remove(temporary, ignored);
      throw;
    }
    if (!error && durable) error = flushToDisk(temporary);
    if (!error) fs::rename(temporary, path, error);
    if (!error && durable) error = flushToDisk(path.parent_path());
    if (error) fs::remove(temporary, ignored);
  }
  if (error) fail("cannot write {}: {}", path.string(), error.message());
}

void writeFile(const fs::path &path, std::span<const std::string_view> parts) {
  streamFile(path, [&](const ByteSink &sink) {
    for (const std::string_view part : parts) sink(std::as_bytes(std::span(part)));
  });
}

void writeFile(const fs::path &path, std::string_view contents) {
  writeFile(path, std::span(&contents, 1));
}

void requireWritableDirectory(const fs::path &directory) {
  requireLocal(directory);
  std::error_code error;
  fs::create_directories(directory, error);
  if (!error) {
    const fs::path probe = temporaryIn(directory);
    error = writeParts(probe, [](const ByteSink &) {});
    if (!error) fs::remove(probe, error);
  }
  if (error) fail("cannot write to the folder {}: {}", directory.string(), error.message());
}

ScratchFolder::ScratchFolder() {
  std::string name = fs::absolute(fs::temp_directory_path() / "fleet-XXXXXX");
  if (mkdtemp(name.data()) == nullptr) fail("cannot create {}: {}", name, lastError().message());
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace fleet
