// The MultiSlot format: for each slot in order, a count and then that many values. The Values
// format leaves the counts out.

#include "runtime/base/fail.h"
#include "runtime/data/files/text_fields.h"
#include "runtime/data/tabular/row_parser.h"

namespace fleet::runtime {
namespace {

const char *readCount(const char *text, const RecordLayout::Field &field, std::size_t &count) {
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
  explicit MultiSlotParser(const TextOptions &options)
      : RowParser(options), hasCounts_(options.format == TextFormat::MultiSlot) {
    const auto ragged = std::ranges::find(options.slots, true, &TextSlot::ragged);
    if (!hasCounts_ && ragged != options.slots.end())
      fail("slot '{}' is ragged, so its format needs counts or names", ragged->name);
  }

  void parse(const char *text, std::byte *record, ListStore &lists) const override {
    text = skipSeparators(text);
    for (const RecordLayout::Field &field : layout().fields) {
      if (*text == '\n') fail("slot '{}' is missing: the line ends before it", field.name);
      std::size_t count = field.length;
      if (hasCounts_) text = skipSeparators(readCount(text, field, count));
      std::byte *out = field.isOpen ? field.makeList(record, count, lists) : record + field.offset;
      for (std::size_t i = 0; i < count; ++i) {
        if (*text == '\n') {
          fail("slot '{}' has a count of {}, but the line ends after {} of them", field.name, count,
               i);
        }
        text = skipSeparators(readValue(text, field, out, i));
      }
      if (!field.isOpen && count < field.length) padIds(out, count, field.length);
    }
    if (*text != '\n') {
      fail("extra field {} after the last slot, '{}'", quoteField(text),
           layout().fields.back().name);
    }
  }

  std::vector<ColumnRole> roles() const override {
    std::vector<ColumnRole> roles;
    if (hasCounts_) return roles;
    for (const RecordLayout::Field &field : layout().fields)
      roles.push_back({.name = field.name, .width = field.length});
    return roles;
  }

 private:
  bool hasCounts_;
};

}  // namespace

std::unique_ptr<RowParser> makeMultiSlotParser(const TextOptions &options) {
  return std::make_unique<MultiSlotParser>(options);
}

}  // namespace fleet::runtime
