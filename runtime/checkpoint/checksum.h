#pragma once

#include <xxhash.h>

#include <memory>
#include <span>

#include "runtime/base/progress.h"

namespace fleet::checkpoint {

/// The size and the XXH3-64 of bytes that come in parts.
class Checksum {
 public:
  Checksum() { XXH3_64bits_reset(state_.get()); }

  void add(std::span<const std::byte> part) {
    XXH3_64bits_update(state_.get(), part.data(), part.size());
    bytes_ += std::ssize(part);
    runtime::noteProgress();
  }
  [[nodiscard]] std::int64_t bytes() const { return bytes_; }
  [[nodiscard]] std::uint64_t value() const { return XXH3_64bits_digest(state_.get()); }

 private:
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(),
                                                                  &XXH3_freeState};
  std::int64_t bytes_ = 0;
};

}  // namespace fleet::checkpoint
