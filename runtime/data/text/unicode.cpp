#include "runtime/data/text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>

#include "runtime/base/fail.h"

namespace fleet::runtime {
namespace {

const utf8proc_property_t &propertiesOf(char32_t code) {
  return *utf8proc_get_property(static_cast<utf8proc_int32_t>(code));
}

constexpr bool isAsciiSpace(char32_t code) { return code == ' ' || (code >= '\t' && code <= '\r'); }

bool inCategories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const int category = propertiesOf(code).category;
  return category >= first && category <= last;
}

}  // namespace

char32_t takeCodePoint(std::string_view &text) {
  const auto *bytes = reinterpret_cast<const utf8proc_uint8_t *>(text.data());
  utf8proc_int32_t code = bytes[0];
  const utf8proc_ssize_t length =
      code < 0x80 ? 1 : utf8proc_iterate(bytes, std::ssize(text), &code);
  if (length < 0) fail("the text is not UTF-8: byte {:#04x} begins no character", bytes[0]);
  text.remove_prefix(length);
  return code;
}

void appendUtf8(std::string &text, char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto length = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  text.append(reinterpret_cast<const char *>(bytes.data()), length);
}

std::u32string stripAccents(std::u32string_view text) {
  std::u32string result;
  std::size_t firstMark = 0;  // Marks from here on are kept sorted by their combining class.
  for (const char32_t code : text) {
    std::array<utf8proc_int32_t, 4> parts{};  // Unicode's limit for a canonical decomposition.
    const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts.data(),
                                               parts.size(), UTF8PROC_DECOMPOSE, nullptr);
    for (const char32_t part : std::span(parts).first(std::clamp<std::ptrdiff_t>(count, 0, 4))) {
      const int order = propertiesOf(part).combining_class;
      if (order == 0) firstMark = result.size();
      if (propertiesOf(part).category == UTF8PROC_CATEGORY_MN) continue;
      std::size_t at = result.size();
      while (at > firstMark && propertiesOf(result[at - 1]).combining_class > order) --at;
      result.insert(at, 1, part);
    }
  }
  return result;
}

std::u32string toLower(std::u32string_view text) {
  std::u32string result;
  for (const char32_t code : text) {
    result += static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(code)));
    if (code == U'\u0130') result += U'\u0307';  // The only lower case of two code points.
  }
  return result;
}

bool isSpace(char32_t code) {
  if (code < 0x80) return isAsciiSpace(code);
  return code == 0x85 || inCategories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool isLetter(char32_t code) {
  return inCategories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool isNumber(char32_t code) {
  return inCategories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool isWordCharacter(char32_t code) {
  constexpr char32_t kNonJoiner = 0x200c;
  constexpr char32_t kJoiner = 0x200d;
  return inCategories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
         propertiesOf(code).category == UTF8PROC_CATEGORY_PC || code == kNonJoiner ||
         code == kJoiner;
}

bool isPunctuation(char32_t code) {
  return inCategories(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO);
}

bool isControl(char32_t code) {
  return inCategories(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO);
}

std::string_view takeWord(std::string_view &text) {
  std::string_view left = text;  // Unlike `text`, this copy can stay in registers.
  const auto skipWhile = [&](bool space) {
    while (!left.empty()) {
      if (const unsigned char byte = left[0]; byte < 0x80) {
        if (isAsciiSpace(byte) != space) return;
        left.remove_prefix(1);
        continue;
      }
      std::string_view rest = left;
      if (isSpace(takeCodePoint(rest)) != space) return;
      left = rest;
    }
  };
  skipWhile(true);
  const std::string_view start = left;
  skipWhile(false);
  text = left;
  return start.substr(0, start.size() - left.size());
}

}  // namespace fleet::runtime
