// The SlotValue format: `name:value` tokens in any order, with a name repeated for each value.

#include <algorithm>
#include <atomic>
#include <bit>
#include <vector>

#include "runtime/base/fail.h"
#include "runtime/data/files/text_fields.h"
#include "runtime/data/tabular/row_parser.h"

namespace fleet::runtime {
namespace {

constexpr bool endsName(char c) { return c == ':' || endsField(c); }
constexpr std::uint64_t addToHash(std::uint64_t hash, char c) { return hash * 33 + c; }

class SlotValueParser final : public RowParser {
 public:
  explicit SlotValueParser(const TextOptions &options)
      : RowParser(options),
        table_(std::bit_ceil(8 * options.slots.size())),
        isAbsent_(options.slots.size()) {
    for (const RecordLayout::Field &field : layout().fields) {
      if (field.name.empty() || std::ranges::any_of(field.name, endsName)) {
        fail("slot '{}' needs a name, with no colon, comma or space, for name:value tokens",
             field.name);
      }
      std::uint64_t hash = 0;
      for (const char c : field.name) hash = addToHash(hash, c);
      const RecordLayout::Field *&entry = table_[find(field.name, hash)];
      if (entry != nullptr) fail("two slots are named '{}'", field.name);
      entry = &field;
      isAbsent_[&field - layout().fields.data()] = field.ragged;
    }
    for (const std::string &name : options.optional_slots) {
      const auto slot = std::ranges::find(options.slots, name, &TextSlot::name);
      if (slot == options.slots.end() || !slot->ragged)
        fail("the optional slot '{}' is not one of the ragged slots", name);
      isAbsent_[slot - options.slots.begin()] = false;
    }
  }

  void parse(const char *text, std::byte *record, ListStore &lists) const override {
    const std::span<const RecordLayout::Field> fields = layout().fields;
    thread_local std::vector<std::size_t> scratch;
    scratch.assign(fields.size(), 0);
    const std::span counts(scratch);
    thread_local std::vector<std::vector<std::byte>> openLists;
    openLists.resize(fields.size());
    const auto roomFor = [&](const RecordLayout::Field &field, std::size_t index) {
      if (!field.isOpen) return record + field.offset;
      std::vector<std::byte> &ids = openLists[&field - fields.data()];
      ids.resize((index + 1) * sizeof(std::int64_t));
      return ids.data();
    };

    for (text = skipSeparators(text); *text != '\n'; text = skipSeparators(text)) {
      const char *colon = text;
      std::uint64_t hash = 0;
      for (; !endsName(*colon); ++colon) hash = addToHash(hash, *colon);
      if (*colon != ':' || colon == text) fail("{} is not a name:value token", quoteField(text));
      const RecordLayout::Field *field = table_[find({text, colon}, hash)];
      // Values beyond a slot's length are only counted, for the error below.
      const std::size_t index = field != nullptr ? counts[field - fields.data()]++ : 0;
      text = field != nullptr && index < field->length
                 ? readValue(colon + 1, *field, roomFor(*field, index), index)
                 : endOfField(colon);
    }

    for (std::size_t i = 0; i < fields.size(); ++i) {
      const RecordLayout::Field &field = fields[i];
      if (field.ragged && isAbsent_[i] && counts[i] > 0) isAbsent_[i] = false;
      if (field.isOpen)
        std::copy_n(openLists[i].begin(), counts[i] * sizeof(std::int64_t),
                    field.makeList(record, counts[i], lists));
      if (field.isOpen || counts[i] == field.length) continue;
      if (!field.ragged && counts[i] == 0) fail("slot '{}' is missing", field.name);
      if (!field.ragged || counts[i] > field.length) failCount(field, counts[i]);
      padIds(record + field.offset, counts[i], field.length);
    }
  }

  std::vector<std::string> absentSlots() const override {
    std::vector<std::string> names;
    for (std::size_t i = 0; i < isAbsent_.size(); ++i) {
      if (isAbsent_[i]) names.push_back(layout().fields[i].name);
    }
    return names;
  }

 private:
  bool isData(std::string_view field) const override {
    return field.find(':') != std::string_view::npos;
  }

  /// The entry of the table that has `name`, or else the free one where it belongs.
  std::size_t find(std::string_view name, std::uint64_t hash) const {
    const auto matches = [name](std::string_view other) {
      // Names are short, so a loop beats the call to memcmp that == makes.
      return std::ranges::equal(name, other, [](char a, char b) { return a == b; });
    };
    const std::size_t mask = table_.size() - 1;
    std::size_t entry = (hash * 0x9e3779b97f4a7c15 >> 32) & mask;
    while (table_[entry] != nullptr && !matches(table_[entry]->name)) entry = (entry + 1) & mask;
    return entry;
  }

  std::vector<const RecordLayout::Field *> table_;
  /// For each slot, whether it must appear in some row and has not yet.
  mutable std::vector<std::atomic<bool>> isAbsent_;
};

}  // namespace

std::unique_ptr<RowParser> makeSlotValueParser(const TextOptions &options) {
  return std::make_unique<SlotValueParser>(options);
}

}  // namespace fleet::runtime
