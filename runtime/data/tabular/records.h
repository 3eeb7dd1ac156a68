#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <span>
#include <vector>

namespace fleet::runtime {

/// A stack of records of one size. They lie in blocks, so growing never moves or copies them, and
/// shrinking frees memory.
class Records {
 public:
  explicit Records(std::size_t recordBytes)
      : recordBytes_(recordBytes), shift_(std::bit_width(kHalfBlockBytes / recordBytes)) {}

  [[nodiscard]] std::size_t size() const { return size_; }

  [[nodiscard]] std::byte *operator[](std::size_t i) { return &blocks_[i >> shift_][offsetOf(i)]; }
  [[nodiscard]] const std::byte *operator[](std::size_t i) const {
    return &blocks_[i >> shift_][offsetOf(i)];
  }

  /// Adds a record for the caller to fill.
  [[nodiscard]] std::byte *push() {
    if (offsetOf(size_) == 0) blocks_.emplace_back(recordBytes_ << shift_);
    return (*this)[size_++];
  }

  /// Moves the last record to `out`.
  void pop(std::byte *out) {
    std::copy_n((*this)[--size_], recordBytes_, out);
    if (offsetOf(size_) == 0) blocks_.pop_back();
  }

  /// Removes the records at `places`, which ascend, and keeps the others' order.
  void erase(std::span<const std::size_t> places) {
    if (places.empty()) return;
    std::size_t kept = places.front();
    for (std::size_t i = kept; i < size_; ++i) {
      if (!places.empty() && places.front() == i) {
        places = places.subspan(1);
      } else {
        std::copy_n((*this)[i], recordBytes_, (*this)[kept++]);
      }
    }
    size_ = kept;
    blocks_.resize((size_ >> shift_) + (offsetOf(size_) == 0 ? 0 : 1));
  }

 private:
  static constexpr std::size_t kHalfBlockBytes = std::size_t{512} << 10;

  [[nodiscard]] std::size_t offsetOf(std::size_t i) const {
    return (i & ((std::size_t{1} << shift_) - 1)) * recordBytes_;
  }

  std::size_t recordBytes_;
  int shift_;  ///< A block holds 2^shift_ records.
  std::size_t size_ = 0;
  std::vector<std::vector<std::byte>> blocks_;
};

}  // namespace fleet::runtime
