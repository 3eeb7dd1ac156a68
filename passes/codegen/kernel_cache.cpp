#include "passes/codegen/kernel_cache.h"

#include <unistd.h>

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/raw_ostream.h"

namespace fleet::passes {
namespace {

namespace fs = llvm::sys::fs;

constexpr size_t kHashBytes = 16;

std::string hashOf(std::string_view source, std::string_view code = {}) {
  llvm::BLAKE3 hasher;
  hasher.update(source);
  hasher.update(code);
  return llvm::toHex(hasher.final<kHashBytes>(), /*LowerCase=*/true);
}

}  // namespace

// An entry is the hash of its source and its code, then the code.
std::optional<std::string> KernelCache::find(std::string_view source) const {
  const std::string path = directory_ / hashOf(source);
  fs::file_status status;
  if (directory_.empty() || fs::status(path, status, /*follow=*/false) ||
      !fs::is_regular_file(status) || (status.getUser() != geteuid() && status.getUser() != 0) ||
      (status.permissions() & (fs::group_write | fs::others_write)) != 0) {
    return std::nullopt;
  }
  const auto file = llvm::MemoryBuffer::getFile(path, false, false, /*IsVolatile=*/true);
  if (!file) return std::nullopt;
  const llvm::StringRef code = (*file)->getBuffer().substr(2 * kHashBytes);
  if (!(*file)->getBuffer().starts_with(hashOf(source, code))) return std::nullopt;
  return code.str();
}

void KernelCache::store(std::string_view source, std::string_view code) const {
  const std::string path = directory_ / hashOf(source);
  llvm::SmallString<128> temporary;
  int descriptor = -1;
  if (directory_.empty() || fs::create_directories(directory_.string()) ||
      fs::createUniqueFile(path + "-%%%%%%%%.tmp", descriptor, temporary, fs::OF_None,
                           fs::all_read | fs::owner_write)) {
    return;
  }
  llvm::raw_fd_ostream out(descriptor, /*shouldClose=*/true);
  out << hashOf(source, code) << code;
  out.close();
  if (out.has_error() || fs::rename(temporary, path)) std::ignore = fs::remove(temporary);
  out.clear_error();
}

std::filesystem::path defaultCacheDirectory() {
  if (const char *chosen = std::getenv("FLEET_CACHE_DIR")) return chosen;
  llvm::SmallString<128> caches;
  if (!llvm::sys::path::cache_directory(caches)) return {};
  return std::filesystem::path(caches.c_str()) / "fleet";
}

}  // namespace fleet::passes
