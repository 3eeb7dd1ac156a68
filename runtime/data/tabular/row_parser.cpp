#include "runtime/data/tabular/row_parser.h"

#include <algorithm>

#include "runtime/base/fail.h"
#include "runtime/data/files/text_fields.h"

namespace fleet::runtime {

bool RowParser::hasData(std::string_view text) const {
  // Rows with other separators or with quotes are errors, so their numbers must be seen too.
  return std::ranges::any_of(splitAtAnyOf(text, " \t,;|\"'"), [&](std::string_view field) {
    return resemblesNumber(field) || resemblesNumber(field.substr(field.rfind(':') + 1)) ||
           isData(field);
  });
}

std::unique_ptr<RowParser> makeRowParser(const TextOptions &options) {
  if (options.hash_size < 0) fail("hash_size must be 0 or more, not {}", options.hash_size);
  const bool isDelimited =
      options.format == TextFormat::Values || options.format == TextFormat::Criteo;
  if (!isDelimited && !options.columns.empty())
    fail("only the formats Values and Criteo have columns to pick");
  if (options.format != TextFormat::SlotValue && !options.optional_slots.empty())
    fail("only the format SlotValue has optional slots");
  switch (options.format) {
    case TextFormat::MultiSlot:
    case TextFormat::Values:
      return makeMultiSlotParser(options);
    case TextFormat::SlotValue:
      return makeSlotValueParser(options);
    case TextFormat::Criteo:
      return makeCriteoParser(options);
  }
  fail("unknown text format {}", static_cast<int>(options.format));
}

void failAbsentSlot(std::string_view data, std::string_view slot) {
  fail(
      "no row of {} names the slot '{}'; check its spelling or, if it may always be empty, list it "
      "in --optional_slots, set_optional_slots() or the option `optional_slots`",
      data, slot);
}

void failCount(const RecordLayout::Field &field, std::size_t count) {
  if (field.ragged) {
    fail("slot '{}' has {} ids, over its limit of {}", field.name, count, field.length);
  }
  fail("slot '{}' has {} value{}, but its shape {} needs {}", field.name, count,
       count == 1 ? "" : "s", to_string(field.shape), field.length);
}

}  // namespace fleet::runtime
