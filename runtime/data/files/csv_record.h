#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/data/files/line_reader.h"

namespace fleet::runtime {

/// A record with CSV's quotes taken off.
struct CsvRecord {
  std::vector<std::string> fields;
  std::size_t moreLines = 0;  ///< The lines after the first that its quotes enclose.
};

/// Parses the record that begins with `line`. A quoted line break continues the record in the lines
/// of `following`, which are peeked at, unless `following` is null. Returns nothing if the text is
/// not valid CSV.
[[nodiscard]] std::optional<CsvRecord> parseCsvRecord(std::string_view line, char delimiter,
                                                      LineReader *following);

}  // namespace fleet::runtime
