#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "fleet/text_data.h"
#include "runtime/data/files/table_reader.h"
#include "runtime/data/tabular/record_layout.h"

namespace fleet::runtime {

/// Turns lines of one format into records. Several threads may use it at once.
class RowParser {
 public:
  explicit RowParser(const TextOptions &options) : layout_(options.slots) {}
  virtual ~RowParser() = default;

  [[nodiscard]] const RecordLayout &layout() const { return layout_; }

  /// Writes all of `record`. `line` ends as text_fields.h requires. An Error names the slot.
  virtual void parse(const char *line, std::byte *record, ListStore &lists) const = 0;

  /// The columns of a format whose files are delimited.
  [[nodiscard]] virtual std::vector<ColumnRole> roles() const { return {}; }

  /// The slots that some row must name, and that no row parsed so far has named.
  [[nodiscard]] virtual std::vector<std::string> absentSlots() const { return {}; }

  /// Whether some text may be part of a row, even a damaged one. A header's text is not.
  [[nodiscard]] bool hasData(std::string_view text) const;

 private:
  /// Whether a field that is no decimal number still marks its line as data.
  [[nodiscard]] virtual bool isData(std::string_view /*field*/) const { return false; }

  RecordLayout layout_;
};

/// Throws if the slots do not fit the format.
[[nodiscard]] std::unique_ptr<RowParser> makeRowParser(const TextOptions &options);

[[nodiscard]] std::unique_ptr<RowParser> makeMultiSlotParser(const TextOptions &options);
[[nodiscard]] std::unique_ptr<RowParser> makeSlotValueParser(const TextOptions &options);
[[nodiscard]] std::unique_ptr<RowParser> makeCriteoParser(const TextOptions &options);

/// Reports a slot that no row of `data` names.
[[noreturn]] void failAbsentSlot(std::string_view data, std::string_view slot);

/// Reports that a line has `count` values for a slot that cannot take that many.
[[noreturn]] void failCount(const RecordLayout::Field &field, std::size_t count);

}  // namespace fleet::runtime
