#pragma once

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <span>
#include <vector>

#include "fleet/text_data.h"

namespace fleet::runtime {

/// Holds the ids of the lists that have no maximum length.
using ListStore = std::pmr::monotonic_buffer_resource;

/// A sample as a record of fixed size: its slots' values in order, unaligned. For a list with no
/// maximum length, the record has the span of its ids in a ListStore.
struct RecordLayout {
  struct Field : TextSlot {
    std::size_t length;  ///< The number of values.
    std::size_t offset;  ///< The field's position in the record, in bytes.
    std::size_t bytes;
    bool isOpen;  ///< The slot is a list with no maximum length, whose `length` only bounds a line.

    /// Gives an open list `count` ids in `lists`, and returns their place.
    [[nodiscard]] std::byte *makeList(std::byte *record, std::size_t count, ListStore &lists) const;
    [[nodiscard]] std::span<const std::int64_t> listIn(const std::byte *record) const;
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
  /// Replaces the tensor of each open list with one that is as wide as the longest list.
  void padLists(std::span<Tensor> batch) const;

 private:
  struct Column {
    std::byte *next;
    std::size_t offset, bytes;
  };
  struct ListColumn {
    std::size_t slot;
    std::vector<std::int64_t> ids, lengths;
  };

  const RecordLayout &layout_;
  std::vector<Column> columns_;
  std::vector<ListColumn> lists_;
};

/// The number of rows in the batch's first tensor. Throws if there are none, since 0 rows mean the
/// end of an epoch.
[[nodiscard]] std::int64_t capacityOf(std::span<const Tensor> batch);

}  // namespace fleet::runtime
