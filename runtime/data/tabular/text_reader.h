#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "fleet/text_data.h"

namespace fleet::runtime {

/// The batches of one epoch. Several threads may call fill() at once; every row goes to exactly one
/// of them.
class BatchSource {
 public:
  virtual ~BatchSource();

  /// Fills up to batch[0].shape()[0] rows of one tensor per slot, and returns how many: 0 at the
  /// end. A thread gets a short batch only when the rows have run out.
  /// The tensor of a list with no maximum length is replaced, by one as wide as its longest list.
  virtual std::int64_t fill(std::span<Tensor> batch) = 0;
  /// fill(), for slots that all have fixed sizes.
  std::int64_t next(std::span<const Tensor> batch) {
    std::vector<Tensor> shared(batch.begin(), batch.end());
    return fill(shared);
  }

  /// The slots that some row must name, and that no row names. A stream knows only the rows that it
  /// has read.
  [[nodiscard]] virtual std::vector<std::string> absentSlots() const = 0;
};

/// Reads `files` in order, as batches are asked for. Throws if the slots do not fit the format.
/// Once fill() has met a bad file, or a row that it may not skip, every later call throws the same
/// Error.
[[nodiscard]] std::unique_ptr<BatchSource> streamText(std::vector<std::filesystem::path> files,
                                                      const TextOptions &options);

}  // namespace fleet::runtime
