// The MultiSlot format: for each slot in order, a count and then that many values.

#include "runtime/data/row_parser.h"
#include "runtime/data/text_fields.h"
#include "runtime/fail.h"

namespace fleet::runtime {
namespace {

const char *readCount(const char *text, const RecordLayout::Field &field, std::size_t &count) {
  if (*text == '\n') fail("slot '{}' is missing: the line ends before it", field.name);
  const char *end = text + 1;
  if (isDigit(*text) && endsField(*end)) {
    count = *text - '0';
  } else {
    std::int64_t value = 0;
    end = readInteger(text, field, value);
    if (value < 0) fail("slot '{}' has {}, which is not a count", field.name, quoteField(text));
    count = value;
  }
  if (field.ragged ? count > field.length : count != field.length) failCount(field, count);
  return end;
}

class MultiSlotParser final : public RowParser {
 public:
  using RowParser::RowParser;

  void parse(const char *text, std::byte *record) const override {
    text = skipSeparators(text);
    for (const RecordLayout::Field &field : layout().fields) {
      std::size_t count = 0;
      text = skipSeparators(readCount(text, field, count));
      std::byte *out = record + field.offset;
      for (std::size_t i = 0; i < count; ++i) {
        if (*text == '\n') {
          fail("slot '{}' has a count of {}, but the line ends after {} of them", field.name, count,
               i);
        }
        text = skipSeparators(readValue(text, field, out, i));
      }
      if (count < field.length) padIds(out, count, field.length);
    }
    if (*text != '\n') {
      fail("extra field {} after the last slot, '{}'", quoteField(text),
           layout().fields.back().name);
    }
  }
};

}  // namespace

std::unique_ptr<RowParser> makeMultiSlotParser(const TextOptions &options) {
  return std::make_unique<MultiSlotParser>(options);
}

}  // namespace fleet::runtime
