#pragma once

// Reads the fields of a line. A line ends with '\n', and kLinePadding more bytes may be read after
// that, so nothing here needs to know where the text ends.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fleet/text_data.h"

namespace fleet::runtime {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::size_t kLinePadding = 8;

constexpr bool isDigit(char c) { return c >= '0' && c <= '9'; }
constexpr bool isSeparator(char c) { return c == ' ' || c == '\t' || c == ','; }
constexpr bool endsField(char c) { return isSeparator(c) || c == '\n'; }

inline const char *skipSeparators(const char *text) {
  while (isSeparator(*text)) ++text;
  return text;
}

inline const char *endOfField(const char *text) {
  while (!endsField(*text)) ++text;
  return text;
}

/// Removes the spaces and tabs around `text`.
constexpr std::string_view trim(std::string_view text) {
  while (text.starts_with(' ') || text.starts_with('\t')) text.remove_prefix(1);
  while (text.ends_with(' ') || text.ends_with('\t')) text.remove_suffix(1);
  return text;
}

/// Splits `text` at any of `separators`, and drops the empty parts.
[[nodiscard]] std::vector<std::string_view> splitAtAnyOf(std::string_view text,
                                                         std::string_view separators);

/// Parses an integer in any spelling that keeps all its digits: 12, +12, 12.0 or 1.2e+01.
[[nodiscard]] std::optional<std::int64_t> parseInteger(std::string_view field);
/// Whether a field looks like a number. `nan`, `inf` and a number with something after it, such as
/// `12x`, count too.
[[nodiscard]] bool resemblesNumber(std::string_view field);

/// Formats text for an error: in quotes, shortened, and with control characters escaped.
[[nodiscard]] std::string quote(std::string_view text);

/// Formats the field at `text` for an error: in quotes, shortened, and with odd bytes escaped.
[[nodiscard]] std::string quoteField(const char *text);

template <typename T>
void store(std::byte *out, T value) {
  std::memcpy(out, &value, sizeof value);
}

inline constexpr auto kPowersOfTen = [] {
  std::array<std::uint64_t, 20> powers{1};
  for (std::size_t i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] * 10;
  return powers;
}();

/// Appends the digits at `text` to `value`, modulo 2^64, and returns their end. It reads eight
/// bytes at a time, with no branch on how many of them are digits.
inline const char *appendDigits(const char *text, std::uint64_t &value) {
  constexpr std::uint64_t kEachByte = 0x0101010101010101;
  for (;;) {
    std::uint64_t word = 0;
    std::memcpy(&word, text, sizeof word);
    word ^= kEachByte * '0';
    const std::uint64_t overNine = (word | (word + kEachByte * (0x7f - 9))) & kEachByte * 0x80;
    const int count = std::countr_zero(overNine) / 8;
    if (count == 0) return text;
    word <<= 64 - 8 * count;
    word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
    word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
    word = (word * 10000 + (word >> 32)) & 0xffffffff;
    value = value * kPowersOfTen[count] + word;
    text += count;
    if (count < 8) return text;
  }
}

/// The slow paths of readInteger() and readFloat(), which take any spelling and report errors.
[[nodiscard]] const char *readAnyInteger(const char *text, const TextSlot &slot,
                                         std::int64_t &value);
[[nodiscard]] const char *readAnyFloat(const char *text, const TextSlot &slot, float &value);

/// Reads a field from -2^63 to 2^64 - 2 and returns its end. An Error names `slot`.
inline const char *readInteger(const char *text, const TextSlot &slot, std::int64_t &value) {
  std::uint64_t digits = 0;
  const char *end = appendDigits(text, digits);
  if (end == text || end - text > 19 || !endsField(*end)) return readAnyInteger(text, slot, value);
  value = static_cast<std::int64_t>(digits);
  return end;
}

/// Reads a finite field, rounded to float64 and then to float32, and returns its end.
inline const char *readFloat(const char *text, const TextSlot &slot, float &value) {
  const bool negative = *text == '-';
  const char *first = text + (negative ? 1 : 0);
  std::uint64_t digits = 0;
  const char *point = appendDigits(first, digits);
  const bool hasPoint = *point == '.';
  const char *end = hasPoint ? appendDigits(point + 1, digits) : point;
  const std::ptrdiff_t decimals = hasPoint ? end - point - 1 : 0;
  if (point == first || point - first + decimals > 19 || digits >> 53 != 0 || !endsField(*end)) {
    return readAnyFloat(text, slot, value);
  }
  // Both operands are exact, so the quotient is correctly rounded.
  const double magnitude =
      static_cast<double>(digits) / static_cast<double>(kPowersOfTen[decimals]);
  value = static_cast<float>(magnitude * (negative ? -1.0 : 1.0));
  return end;
}

/// Reads a field into element `index` of the slot that begins at `out`, and returns its end.
inline const char *readValue(const char *text, const TextSlot &slot, std::byte *out,
                             std::size_t index) {
  if (slot.dtype == DType::Int64) {
    std::int64_t value = 0;
    text = readInteger(text, slot, value);
    store(out + index * sizeof value, value);
  } else {
    float value = 0;
    text = readFloat(text, slot, value);
    store(out + index * sizeof value, value);
  }
  return text;
}

/// Fills a ragged slot with -1 from element `count` on.
inline void padIds(std::byte *out, std::size_t count, std::size_t length) {
  std::memset(out + count * sizeof(std::int64_t), 0xff, (length - count) * sizeof(std::int64_t));
}

}  // namespace fleet::runtime
