#include "runtime/data/files/text_fields.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string_view>

#include "runtime/base/fail.h"

namespace fleet::runtime {
namespace {

/// from_chars takes no plus sign.
const char *skipPlus(const char *text) {
  return text[0] == '+' && text[1] != '-' ? text + 1 : text;
}

}  // namespace

std::vector<std::string_view> splitAtAnyOf(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; end < text.size();) {
    const std::size_t begin = text.find_first_not_of(separators, end);
    end = text.find_first_of(separators, begin);
    if (begin != end) parts.push_back(text.substr(begin, end - begin));
  }
  return parts;
}

std::optional<std::int64_t> parseInteger(std::string_view field) {
  if (field.starts_with('+') && !field.starts_with("+-")) field.remove_prefix(1);
  const char *begin = field.data();
  const char *end = begin + field.size();
  std::int64_t whole = 0;
  const auto [stop, error] = std::from_chars(begin, end, whole);
  const std::string_view rest(stop, end);
  if (error != std::errc()) return std::nullopt;
  if (rest.empty() || (rest[0] == '.' && rest.find_first_not_of('0', 1) == std::string_view::npos))
    return whole;

  // A spreadsheet writes a long id as 1.23457E+11, which has lost its last digits.
  constexpr std::ptrdiff_t kAlwaysExact = 6;
  constexpr std::ptrdiff_t kExactInDouble = 15;
  const auto digits = std::ranges::count_if(field.substr(0, field.find_first_of("eE")), isDigit);
  const auto limit =
      static_cast<double>(kPowersOfTen[std::clamp(digits, kAlwaysExact, kExactInDouble)]);
  double value = 0;
  const auto parsed = std::from_chars(begin, end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end || std::abs(value) >= limit ||
      value != std::trunc(value))
    return std::nullopt;
  return static_cast<std::int64_t>(value);
}

bool resemblesNumber(std::string_view field) {
  field.remove_prefix(std::min(field.find_first_not_of("+-."), field.size()));
  if (field.empty()) return false;
  double value = 0;
  const char *begin = field.data();
  const char *end = begin + field.size();
  return isDigit(field[0]) || std::from_chars(begin, end, value).ptr == end;
}

std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  std::string quoted = "'";
  for (const unsigned char c : text.substr(0, kLongest))
    quoted += c < ' ' ? fmt::format("\\x{:02x}", c) : std::string(1, static_cast<char>(c));
  return quoted + (text.size() > kLongest ? "...'" : "'");
}

std::string quoteField(const char *text) {
  constexpr std::size_t kShownBytes = 40;
  const std::string_view field(text, endOfField(text));
  std::string shown;
  for (const unsigned char c : field.substr(0, kShownBytes)) {
    shown += c >= ' ' && c <= '~' ? fmt::format("{:c}", c) : fmt::format("\\x{:02x}", c);
  }
  return fmt::format("'{}{}'", shown, field.size() > kShownBytes ? "..." : "");
}

const char *readAnyInteger(const char *text, const TextSlot &slot, std::int64_t &value) {
  const char *end = endOfField(text);
  const bool negative = *text == '-';
  std::uint64_t bits = 0;
  const auto [stop, error] =
      negative ? std::from_chars(text, end, value) : std::from_chars(skipPlus(text), end, bits);
  if (stop != end || error == std::errc::invalid_argument) {
    const std::optional<std::int64_t> whole = parseInteger({text, end});
    if (!whole) fail("slot '{}' has {}, which is not an integer", slot.name, quoteField(text));
    value = *whole;
    return end;
  }
  if (error != std::errc()) {
    fail("slot '{}' has {}, which is out of range for 64 bits", slot.name, quoteField(text));
  }
  if (bits == UINT64_MAX)
    fail("slot '{}' has {}, whose bits are those of the padding -1", slot.name, quoteField(text));
  if (!negative) value = static_cast<std::int64_t>(bits);
  return end;
}

const char *readAnyFloat(const char *text, const TextSlot &slot, float &value) {
  const char *end = endOfField(text);
  double wide = 0;
  const auto [stop, error] = std::from_chars(skipPlus(text), end, wide);
  if (stop != end || error == std::errc::invalid_argument || !std::isfinite(wide)) {
    fail("slot '{}' has {}, which is not a finite number", slot.name, quoteField(text));
  }
  value = static_cast<float>(wide);
  if (error != std::errc() || std::isinf(value)) {
    fail("slot '{}' has {}, which is out of range for float32", slot.name, quoteField(text));
  }
  return end;
}

}  // namespace fleet::runtime
