#include "runtime/data/text_fields.h"

#include <charconv>
#include <cmath>
#include <string_view>

#include "runtime/fail.h"

namespace fleet::runtime {
namespace {

/// from_chars takes no plus sign.
const char *skipPlus(const char *text) {
  return text[0] == '+' && text[1] != '-' ? text + 1 : text;
}

}  // namespace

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
    fail("slot '{}' has {}, which is not an integer", slot.name, quoteField(text));
  }
  if (error != std::errc()) {
    fail("slot '{}' has {}, which is out of range for 64 bits", slot.name, quoteField(text));
  }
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
