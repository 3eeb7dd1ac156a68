#pragma once

#include <string>
#include <string_view>

namespace fleet::runtime {

/// Removes the first code point of `text`, which is not empty. Throws unless it is valid UTF-8.
char32_t takeCodePoint(std::string_view &text);

void appendUtf8(std::string &text, char32_t code);

/// Removes accents: returns the canonical decomposition without its non-spacing marks.
[[nodiscard]] std::u32string stripAccents(std::u32string_view text);
[[nodiscard]] std::u32string toLower(std::u32string_view text);

[[nodiscard]] bool isSpace(char32_t code);  ///< Unicode's White_Space.
[[nodiscard]] bool isLetter(char32_t code);
[[nodiscard]] bool isNumber(char32_t code);
[[nodiscard]] bool isWordCharacter(char32_t code);  ///< What \w matches in a regular expression.
[[nodiscard]] bool isPunctuation(char32_t code);
[[nodiscard]] bool isControl(char32_t code);  ///< Format and private-use characters count too.

/// Removes the first run of anything but whitespace, and returns it. It is empty if there is none.
std::string_view takeWord(std::string_view &text);

inline bool isBlank(std::string_view text) { return takeWord(text).empty(); }

}  // namespace fleet::runtime
