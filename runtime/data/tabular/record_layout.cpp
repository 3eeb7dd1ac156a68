#include "runtime/data/tabular/record_layout.h"

#include <algorithm>
#include <cstring>

#include "runtime/base/fail.h"
#include "runtime/data/batches/check_batch.h"
#include "runtime/data/files/line_reader.h"

namespace fleet::runtime {
namespace {

/// A value and its separator take two bytes or more.
constexpr std::size_t kMaxSlotValues = kMaxLineBytes / 2;

using IdList = std::span<const std::int64_t>;

bool isOpenList(const TextSlot &slot) { return slot.ragged && slot.shape == Shape{-1}; }

std::size_t checkedLength(const TextSlot &slot) {
  if (slot.dtype != DType::Float32 && slot.dtype != DType::Int64) {
    fail("slot '{}' is {}, but a text slot must be float32 or int64", slot.name,
         to_string(slot.dtype));
  }
  if (slot.ragged && (slot.dtype != DType::Int64 || slot.shape.size() != 1)) {
    fail("slot '{}' is {} {}, but a ragged slot must be int64 of one dimension", slot.name,
         to_string(slot.dtype), to_string(slot.shape));
  }
  if (isOpenList(slot)) return kMaxSlotValues;
  std::size_t length = 1;
  for (const std::int64_t extent : slot.shape) {
    if (extent <= 0 || __builtin_mul_overflow(length, extent, &length) || length > kMaxSlotValues) {
      fail("slot '{}' has shape {}, but one sample must have from 1 to {} values", slot.name,
           to_string(slot.shape), kMaxSlotValues);
    }
  }
  return length;
}

}  // namespace

RecordLayout::RecordLayout(std::span<const TextSlot> textSlots) {
  if (textSlots.empty()) fail("reading text needs at least one slot");
  for (const TextSlot &slot : textSlots) {
    const std::size_t length = checkedLength(slot);
    const bool isOpen = isOpenList(slot);
    fields.push_back(
        {slot, length, bytes, isOpen ? sizeof(IdList) : length * size_of(slot.dtype), isOpen});
    slots.push_back({slot.dtype, slot.shape});
    bytes += fields.back().bytes;
  }
}

std::byte *RecordLayout::Field::makeList(std::byte *record, std::size_t count,
                                         ListStore &lists) const {
  void *ids = lists.allocate(count * sizeof(std::int64_t), alignof(std::int64_t));
  const IdList list(static_cast<std::int64_t *>(ids), count);
  std::memcpy(record + offset, &list, sizeof(IdList));
  return static_cast<std::byte *>(ids);
}

IdList RecordLayout::Field::listIn(const std::byte *record) const {
  IdList list;
  std::memcpy(&list, record + offset, sizeof(IdList));
  return list;
}

BatchWriter::BatchWriter(const RecordLayout &layout, std::span<const Tensor> batch,
                         std::int64_t rows)
    : layout_(layout) {
  checkBatch(layout.slots, 0, {}, batch);
  columns_.reserve(batch.size());
  for (std::size_t i = 0; i < batch.size(); ++i) {
    if (batch[i].shape()[0] < rows) {
      fail("cannot read {} samples of slot '{}' into a tensor of shape {}", rows,
           layout.fields[i].name, to_string(batch[i].shape()));
    }
    const RecordLayout::Field &field = layout.fields[i];
    if (field.isOpen) {
      lists_.push_back({.slot = i});
    } else {
      columns_.push_back({batch[i].bytes().data(), field.offset, field.bytes});
    }
  }
}

void BatchWriter::append(const std::byte *record) {
  for (Column &column : columns_) {
    // Most slots are one id, and a copy of constant size is one instruction.
    if (column.bytes == sizeof(std::int64_t)) {
      std::memcpy(column.next, record + column.offset, sizeof(std::int64_t));
    } else {
      std::memcpy(column.next, record + column.offset, column.bytes);
    }
    column.next += column.bytes;
  }
  for (ListColumn &column : lists_) {
    const IdList list = layout_.fields[column.slot].listIn(record);
    column.ids.insert(column.ids.end(), list.begin(), list.end());
    column.lengths.push_back(std::ssize(list));
  }
}

void BatchWriter::padLists(std::span<Tensor> batch) const {
  for (const auto &[slot, ids, lengths] : lists_) {
    if (lengths.empty()) continue;
    const Shape shape = {batch[slot].shape()[0],
                         std::max<std::int64_t>(std::ranges::max(lengths), 1)};
    if (batch[slot].shape() != shape) batch[slot] = Tensor(DType::Int64, shape);
    auto out = batch[slot].values<std::int64_t>().begin();
    auto list = ids.begin();
    for (const std::int64_t length : lengths) {
      out = std::fill_n(std::copy_n(list, length, out), shape[1] - length, -1);
      list += length;
    }
  }
}

std::int64_t capacityOf(std::span<const Tensor> batch) {
  if (batch.empty() || batch[0].shape().empty() || batch[0].shape()[0] == 0) {
    fail("a batch must have room for at least one row");
  }
  return batch[0].shape()[0];
}

}  // namespace fleet::runtime
