#include "runtime/data/row_parser.h"

#include <algorithm>
#include <charconv>

#include "runtime/data/text_fields.h"
#include "runtime/fail.h"

namespace fleet::runtime {
namespace {

/// Also true of `nan`, `inf` and a number with something after it, such as `12x`.
bool resemblesNumber(std::string_view field) {
  field.remove_prefix(std::min(field.find_first_not_of("+-."), field.size()));
  if (field.empty()) return false;
  double value = 0;
  const char *begin = field.data();
  const char *end = begin + field.size();
  return isDigit(field[0]) || std::from_chars(begin, end, value).ptr == end;
}

}  // namespace

bool RowParser::isHeader(std::string_view line) const {
  // Rows with other separators or with quotes are errors, so their numbers must be seen too.
  constexpr std::string_view kBetweenFields = " \t,;|\"'";
  while (!line.empty()) {
    const std::string_view field = line.substr(0, line.find_first_of(kBetweenFields));
    const std::string_view value = field.substr(field.rfind(':') + 1);
    if (resemblesNumber(field) || resemblesNumber(value) || isData(field)) return false;
    line.remove_prefix(std::min(field.size() + 1, line.size()));
  }
  return true;
}

std::unique_ptr<RowParser> makeRowParser(const TextOptions &options) {
  if (options.hash_size < 0) fail("hash_size must be 0 or more, not {}", options.hash_size);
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

void failCount(const RecordLayout::Field &field, std::size_t count) {
  if (field.ragged) {
    fail("slot '{}' has {} ids, over its limit of {}", field.name, count, field.length);
  }
  fail("slot '{}' has {} value{}, but its shape {} needs {}", field.name, count,
       count == 1 ? "" : "s", to_string(field.shape), field.length);
}

}  // namespace fleet::runtime
