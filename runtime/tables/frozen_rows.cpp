#include "runtime/tables/frozen_rows.h"

namespace fleet::runtime {

const std::byte *FrozenRows::shared(std::size_t row) const {
  return &chunks_[row >> chunkBits_].bytes()[(row & ((1U << chunkBits_) - 1)) * rowBytes_];
}

void FrozenRows::preserve(std::size_t row) {
  if (row >= isKept_.size() || isKept_[row]) return;
  const std::scoped_lock lock(mutex_);
  kept_.try_emplace(row, shared(row), shared(row) + rowBytes_);
  isKept_[row] = true;
}

void FrozenRows::stream(std::size_t offset, std::size_t bytes, const ByteSink &sink) {
  constexpr std::size_t kPageBytes = std::size_t{256} << 10;
  const std::size_t pageRows = kPageBytes / rowBytes_ + 1;
  std::vector<std::byte> page(pageRows * bytes);
  for (std::size_t row = 0, rows = size(); row < rows;) {
    std::byte *next = page.data();
    std::unique_lock lock(mutex_);
    for (const std::size_t end = std::min(row + pageRows, rows); row < end; ++row)
      next = std::copy_n((isKept_[row] ? kept_.at(row).data() : shared(row)) + offset, bytes, next);
    lock.unlock();
    sink({page.data(), next});
  }
}

}  // namespace fleet::runtime
