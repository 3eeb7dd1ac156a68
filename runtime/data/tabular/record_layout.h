#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "fleet/text_data.h"

namespace fleet::runtime {

/// A sample as a record of fixed size: its slots' values in order, unaligned.
struct RecordLayout {
  struct Field : TextSlot {
    std::size_t length;  ///< The number of values.
    std::size_t offset;  ///< The field's position in the record, in bytes.
    std::size_t bytes;
  };

  /// Throws if there are no slots, or one that text cannot fill.
  explicit RecordLayout(std::span<const TextSlot> textSlots);

  std::vector<Field> fields;
  std::vector<Slot> slots;
  std::size_t bytes = 0;
};

/// Copies records to successive rows of a batch.
class BatchWriter {
 public:
  /// Throws unless `batch` has a tensor for each slot, with at least `rows` rows.
  BatchWriter(const RecordLayout &layout, std::span<const Tensor> batch, std::int64_t rows);

  void append(const std::byte *record);

 private:
  struct Column {
    std::byte *next;
    std::size_t bytes;
  };

  std::vector<Column> columns_;
};

/// The number of rows in the batch's first tensor. Throws if there are none, since 0 rows mean the
/// end of an epoch.
[[nodiscard]] std::int64_t capacityOf(std::span<const Tensor> batch);

}  // namespace fleet::runtime
