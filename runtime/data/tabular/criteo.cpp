// Criteo's raw rows: a label, 13 integers and 26 hexadecimal categories. An empty field is missing.

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/base/fail.h"
#include "runtime/data/files/text_fields.h"
#include "runtime/data/tabular/row_parser.h"

namespace fleet::runtime {
namespace {

constexpr int kIntegers = 13;
constexpr int kCategories = 26;
constexpr int kUsualDigits = 8;
static_assert(kUsualDigits <= kLinePadding);
constexpr int kFields = 1 + kIntegers + kCategories;

constexpr std::uint8_t kNotHex = 0xff;
constexpr auto kHexDigits = [] {
  std::array<std::uint8_t, 256> digits{};
  digits.fill(kNotHex);
  for (int i = 0; i < 10; ++i) digits['0' + i] = i;
  for (int i = 0; i < 6; ++i) digits['a' + i] = digits['A' + i] = 10 + i;
  return digits;
}();

constexpr std::uint8_t hexDigit(char c) { return kHexDigits[static_cast<unsigned char>(c)]; }

/// SplitMix64's finalizer. Saved embeddings depend on the ids, so this function must never change.
constexpr std::uint64_t mix(std::uint64_t z) {
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return z ^ z >> 31;
}

const char *skipSpaces(const char *text) {
  while (*text == ' ') ++text;
  return text;
}

/// R writes NA for a missing value.
bool isNotAvailable(const char *text) { return std::string_view(text, endOfField(text)) == "NA"; }

void checkSlots(std::span<const TextSlot> slots) {
  if (slots.size() != 3 && slots.size() != kCategories + 2) {
    fail(
        "the Criteo format needs 3 or 28 slots (float32 [13], one int64 [26] or 26 int64 [1], and "
        "the label, int64 [1]), not {}",
        slots.size());
  }
  for (std::size_t i = 0; i < slots.size(); ++i) {
    Slot needed{DType::Int64, {i == 1 && slots.size() == 3 ? kCategories : 1}};
    if (i == 0) needed = {DType::Float32, {kIntegers}};
    const TextSlot &slot = slots[i];
    if (slot.dtype != needed.dtype || slot.shape != needed.shape) {
      fail("slot '{}' is {} {}, but the Criteo format needs {} {} there", slot.name,
           to_string(slot.dtype), to_string(slot.shape), to_string(needed.dtype),
           to_string(needed.shape));
    }
  }
}

class CriteoParser final : public RowParser {
 public:
  explicit CriteoParser(const TextOptions &options)
      : RowParser(options), hashSize_(options.hash_size) {
    checkSlots(options.slots);
    for (std::size_t i = 0; i < logs_.size(); ++i) logs_[i] = logOf(i);
    for (std::size_t i = 0; i < keys_.size(); ++i) keys_[i] = mix(i + 1);
  }

  void parse(const char *text, std::byte *record, ListStore & /*lists*/) const override {
    const auto &fields = layout().fields;
    text = readLabel(skipSpaces(text), record + fields.back().offset);
    for (int i = 0; i < kIntegers; ++i) {
      text = readDense(startField(text, 1 + i), record + i * sizeof(float));
    }
    std::byte *ids = record + fields[1].offset;  // One slot or 26, the bytes are the same.
    for (int i = 0; i < kCategories; ++i) {
      text = readCategory(startField(text, 1 + kIntegers + i), i, ids + i * sizeof(std::int64_t));
    }
    if (*skipSpaces(text) != '\n') {
      fail("extra fields after slot '{}': a Criteo row has {}", slotOf(kFields - 1).name, kFields);
    }
  }

  std::vector<ColumnRole> roles() const override {
    constexpr auto kValue = ColumnRole::Kind::Value;
    return {labelRole(),
            {"integers", {"i", "int", "integer_feature", "dense"}, kValue, kIntegers},
            {"categories", {"c", "cat", "categorical_feature", "sparse"}, kValue, kCategories}};
  }

 private:
  static float logOf(std::uint64_t x) {
    return static_cast<float>(std::log1p(static_cast<double>(x)));
  }

  bool isData(std::string_view field) const override {
    return field.size() == kUsualDigits &&
           std::ranges::all_of(field, [](char c) { return hexDigit(c) != kNotHex; });
  }

  /// `field` counts a row's fields from 0, the label.
  const TextSlot &slotOf(int field) const {
    const auto &fields = layout().fields;
    if (field == 0) return fields.back();
    if (field <= kIntegers) return fields[0];
    return fields[fields.size() == 3 ? 1 : field - kIntegers];
  }

  /// Skips from the end of the previous field to the start of `field`.
  const char *startField(const char *text, int field) const {
    text = skipSpaces(text);
    if (*text != '\t' && *text != ',') failField(text, field);
    return skipSpaces(text + 1);
  }

  [[noreturn]] void failField(const char *text, int field) const {
    if (*text == '\n') {
      fail("slot '{}' is missing: the line has {} of a Criteo row's {} fields", slotOf(field).name,
           field, kFields);
    }
    fail("slot '{}' has {} after a space: tabs or commas must separate a Criteo row's fields",
         slotOf(field - 1).name, quoteField(text));
  }

  const char *readLabel(const char *text, std::byte *out) const {
    const char *end = endOfField(text);
    const std::int64_t label =
        end == text + 1 ? *text - '0' : parseInteger({text, end}).value_or(-1);
    if (label != 0 && label != 1) {
      fail("slot '{}' has {}, but a label must be 0 or 1", slotOf(0).name, quoteField(text));
    }
    store(out, label);
    return end;
  }

  const char *readDense(const char *text, std::byte *out) const {
    const bool negative = *text == '-';
    const char *first = text + (negative ? 1 : 0);
    std::uint64_t x = 0;
    const char *end = appendDigits(first, x);
    // A column with gaps comes back from pandas as floats: 260.0.
    if (end != first && end[0] == '.' && end[1] == '0') end += 2;
    if (!endsField(*end) || end - first > 18 || (negative && end == first)) {
      std::int64_t value = 0;
      end = isNotAvailable(text) ? text + 2 : readAnyInteger(text, slotOf(1), value);
      x = value;
    }
    if (negative) x = 0;
    store(out, x < logs_.size() ? logs_[x] : logOf(x));
    return end;
  }

  const char *readCategory(const char *text, int column, std::byte *out) const {
    // Nearly all categories have eight digits, which are read with no branch among them.
    std::uint64_t value = 0;
    std::uint8_t seen = 0;
    for (int i = 0; i < kUsualDigits; ++i) {
      seen |= hexDigit(text[i]);
      value = value << 4 | hexDigit(text[i]);
    }
    if (seen == kNotHex) value = 0;
    const char *end = seen == kNotHex ? text : text + kUsualDigits;
    for (; hexDigit(*end) != kNotHex; ++end) value = value << 4 | hexDigit(*end);
    if (!endsField(*end) || end - text > 16) {
      if (isNotAvailable(text)) {
        storeId(keys_[2 * column + 1], out);
        return text + 2;
      }
      fail("slot '{}' has {} as category {}, which is not a hexadecimal number of up to 16 digits",
           slotOf(1 + kIntegers + column).name, quoteField(text), column + 1);
    }
    storeId(keys_[2 * column + (end == text ? 1 : 0)] ^ value, out);
    return end;
  }

  void storeId(std::uint64_t key, std::byte *out) const {
    const std::uint64_t id = mix(key);
    store(out, hashSize_ != 0 ? id % hashSize_ : id & ~(std::uint64_t{1} << 63));
  }

  std::uint64_t hashSize_;
  std::array<float, 4096> logs_{};
  /// Two hash keys for each column: one for a value that is present, and one for a missing value.
  std::array<std::uint64_t, 2 * kCategories> keys_{};
};

}  // namespace

std::unique_ptr<RowParser> makeCriteoParser(const TextOptions &options) {
  return std::make_unique<CriteoParser>(options);
}

}  // namespace fleet::runtime
