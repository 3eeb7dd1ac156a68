#pragma once

// Files of sentences without labels: plain lines, or a column of a delimited file.

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "fleet/bad_lines.h"

namespace fleet::runtime {

/// Calls `onSentence` with each line or, in a table, with the text of each record. `onSentence`
/// returns whether the text was a sample rather than blank. If it throws, or the record does not
/// fit, and `badLines` allows it, `onSkip` is called in its place. Returns whether the file was a
/// table.
bool forEachSentence(const std::filesystem::path &file, const std::string &columns,
                     BadLines *badLines, const std::function<bool(std::string_view)> &onSentence,
                     const std::function<void()> &onSkip = {});

}  // namespace fleet::runtime
