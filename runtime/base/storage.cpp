#include "runtime/base/storage.h"

#include <sys/mman.h>

#include <cstdlib>
#include <new>

namespace fleet::runtime {
namespace {

constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kHugePage = std::size_t{2} << 20;

/// Zeroed memory that starts on a cache line, or null. Large blocks are mapped, so that they ask
/// for huge pages and cost nothing until they are touched.
std::shared_ptr<std::byte> zeroedMemory(std::size_t size) {
  if (size < kHugePage) {
    size = (size / kCacheLine + 1) * kCacheLine;
    auto *block = static_cast<std::byte *>(std::aligned_alloc(kCacheLine, size));
    if (block != nullptr) std::fill_n(block, size, std::byte{0});
    return {block, [](std::byte *pointer) { std::free(pointer); }};
  }
  void *block = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) return nullptr;
  madvise(block, size, MADV_HUGEPAGE);
  return {static_cast<std::byte *>(block), [size](std::byte *pointer) { munmap(pointer, size); }};
}

}  // namespace

Storage::Storage(std::size_t bytes) : host_(zeroedMemory(bytes)), bytes_(bytes) {
  if (!host_) throw std::bad_alloc();
}

std::uint64_t Storage::now() {
  static std::atomic<std::uint64_t> clock = 0;
  return ++clock;
}

void Storage::refreshHost() {
  if (hostIsCurrent_) return;
  std::ranges::find_if(copies_, &Copy::isCurrent)->mirror->download({host_.get(), bytes_});
  hostIsCurrent_ = true;
}

std::byte *Storage::onHost() {
  if (isMirrored_) {
    const std::scoped_lock lock(mutex_);
    refreshHost();
    for (Copy &copy : copies_) copy.isCurrent = false;
  }
  return host_.get();
}

std::shared_ptr<Mirror> Storage::mirror(
    const void *device, const std::function<std::shared_ptr<Mirror>(std::size_t)> &make) {
  const std::scoped_lock lock(mutex_);
  const auto known = std::ranges::find(copies_, device, &Copy::device);
  if (known != copies_.end()) return known->mirror;
  // Drop the mirrors of executors that have been destroyed, which would otherwise pile up.
  refreshHost();
  std::erase_if(copies_, [](const Copy &copy) { return copy.mirror.use_count() == 1; });
  isMirrored_ = true;
  return copies_.emplace_back(Copy{device, make(bytes_)}).mirror;
}

void Storage::use(const Mirror &mirror, bool writes) {
  const std::scoped_lock lock(mutex_);
  Copy &own = *std::ranges::find(copies_, &mirror, [](Copy &copy) { return copy.mirror.get(); });
  if (!own.isCurrent) {
    refreshHost();
    own.mirror->upload({host_.get(), bytes_});
  }
  if (writes) {
    hostIsCurrent_ = false;
    for (Copy &copy : copies_) copy.isCurrent = false;
  }
  own.isCurrent = true;
}

}  // namespace fleet::runtime
