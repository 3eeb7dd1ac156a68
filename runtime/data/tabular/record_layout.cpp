#include "runtime/data/tabular/record_layout.h"

#include <cstring>

#include "runtime/base/fail.h"
#include "runtime/data/batches/check_batch.h"
#include "runtime/data/files/line_reader.h"

namespace fleet::runtime {
namespace {

/// A value and its separator take two bytes or more.
constexpr std::size_t kMaxSlotValues = kMaxLineBytes / 2;

std::size_t checkedLength(const TextSlot &slot) {
  if (slot.dtype != DType::Float32 && slot.dtype != DType::Int64) {
    fail("slot '{}' is {}, but a text slot must be float32 or int64", slot.name,
         to_string(slot.dtype));
  }
  if (slot.ragged && (slot.dtype != DType::Int64 || slot.shape.size() != 1)) {
    fail("slot '{}' is {} {}, but a ragged slot must be int64 of one dimension", slot.name,
         to_string(slot.dtype), to_string(slot.shape));
  }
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
    fields.push_back({slot, length, bytes, length * size_of(slot.dtype)});
    slots.push_back({slot.dtype, slot.shape});
    bytes += fields.back().bytes;
  }
}

BatchWriter::BatchWriter(const RecordLayout &layout, std::span<const Tensor> batch,
                         std::int64_t rows) {
  checkBatch(layout.slots, 0, {}, batch);
  columns_.reserve(batch.size());
  for (std::size_t i = 0; i < batch.size(); ++i) {
    if (batch[i].shape()[0] < rows) {
      fail("cannot read {} samples of slot '{}' into a tensor of shape {}", rows,
           layout.fields[i].name, to_string(batch[i].shape()));
    }
    columns_.push_back({batch[i].bytes().data(), layout.fields[i].bytes});
  }
}

void BatchWriter::append(const std::byte *record) {
  for (Column &column : columns_) {
    // Most slots are one id, and a copy of constant size is one instruction.
    if (column.bytes == sizeof(std::int64_t)) {
      std::memcpy(column.next, record, sizeof(std::int64_t));
    } else {
      std::memcpy(column.next, record, column.bytes);
    }
    column.next += column.bytes;
    record += column.bytes;
  }
}

std::int64_t capacityOf(std::span<const Tensor> batch) {
  if (batch.empty() || batch[0].shape().empty() || batch[0].shape()[0] == 0) {
    fail("a batch must have room for at least one row");
  }
  return batch[0].shape()[0];
}

}  // namespace fleet::runtime
