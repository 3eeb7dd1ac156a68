#pragma once

// What the lists of images, of lines and of VOC's ids have in common.

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "fleet/bad_lines.h"

namespace fleet::runtime {

inline constexpr std::string_view kListSeparators = " \t,";

/// Calls `parse` with each line that has more than separators, and whether it is the first such.
/// An Error from it gains the names of the file and the line, and skips the line if `badLines`
/// allows it.
void forEachListLine(const std::filesystem::path &list, BadLines *badLines,
                     const std::function<void(std::string_view line, bool first)> &parse);

[[nodiscard]] std::string_view trim(std::string_view text,
                                    std::string_view characters = kListSeparators);

/// A field without the quotes that a spreadsheet puts around it, if it has them.
[[nodiscard]] std::string unquote(std::string_view field);

/// For an error: in quotes, shortened, and with control characters escaped.
[[nodiscard]] std::string quote(std::string_view text);

[[nodiscard]] std::string toLower(std::string_view text);

/// Whether .jpg, .jpeg or .png is in the text, in any case. A header has none of them.
[[nodiscard]] bool mentionsImage(std::string_view text);

[[nodiscard]] bool isFile(const std::filesystem::path &path);
[[nodiscard]] bool isFolder(const std::filesystem::path &path);

/// The first of `names` in `folder` that `accept` is true of.
[[nodiscard]] std::optional<std::filesystem::path> findFirst(
    const std::filesystem::path &folder, std::initializer_list<std::string_view> names,
    bool (*accept)(const std::filesystem::path &) = isFile);

}  // namespace fleet::runtime
