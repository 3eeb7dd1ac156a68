#pragma once

#include <absl/container/flat_hash_map.h>

#include <mutex>
#include <vector>

#include "fleet/tensor.h"
#include "runtime/base/files.h"

namespace fleet::runtime {

/// A table's rows as they were at one moment, for another thread to read while the table changes.
///
/// The object shares the table's chunks, and keeps a copy of each row that changes. Copying whole
/// chunks instead would copy nearly all of them in the first step, as ids are spread evenly.
class FrozenRows {
 public:
  FrozenRows(std::vector<Tensor> chunks, unsigned chunkBits, std::size_t rowBytes, std::size_t rows)
      : chunks_(std::move(chunks)), chunkBits_(chunkBits), rowBytes_(rowBytes), isKept_(rows) {}

  [[nodiscard]] std::int64_t size() const { return std::ssize(isKept_); }

  /// The table calls this before it changes a row, from one thread at a time.
  void preserve(std::size_t row);
  /// Gives `sink` these bytes of every row.
  void stream(std::size_t offset, std::size_t bytes, const ByteSink &sink);

 private:
  [[nodiscard]] const std::byte *shared(std::size_t row) const;

  std::vector<Tensor> chunks_;
  unsigned chunkBits_;
  std::size_t rowBytes_;
  std::mutex mutex_;
  std::vector<bool> isKept_;
  absl::flat_hash_map<std::size_t, std::vector<std::byte>> kept_;
};

}  // namespace fleet::runtime
