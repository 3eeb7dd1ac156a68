#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "fleet/bad_lines.h"

namespace fleet::runtime {

/// Calls `onLine` with the label and the text of each line that is not blank or a header. The text
/// follows `labels` fields, of which the first is passed, unless a header names the two columns.
/// Any Error gets the file and the line in front, and skips the line if `badLines` allows it.
void forEachLabelledLine(
    const std::filesystem::path &path, int labels, BadLines *badLines,
    const std::function<void(std::string_view label, std::string_view text)> &onLine);

}  // namespace fleet::runtime
