#include "runtime/data/labelled_lines.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/data/line_reader.h"
#include "runtime/data/unicode.h"
#include "runtime/fail.h"

namespace fleet::runtime {
namespace {

constexpr std::string_view kSeparators = " \t,";
constexpr std::size_t kNone = std::string_view::npos;

struct Labelled {
  std::string label;
  std::string text;
};

/// What a header says.
struct Columns {
  char separator;
  bool hasQuotes;
  std::size_t count;
  std::size_t label;
  std::size_t text;
};

std::string_view trimField(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t") + 1);
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

/// Removes a CSV field in quotes, up to the separator after it, if `line` begins with one.
std::optional<std::string> takeQuoted(std::string_view &line, char separator = ',') {
  std::string_view rest = separator == ',' ? trimField(line) : line;
  std::string field;
  while (rest.starts_with('"')) {
    const std::size_t close = rest.find('"', 1);
    if (close == kNone) break;
    field += rest.substr(1, close - 1);
    rest.remove_prefix(close + 1);
    if (rest.empty() || rest[0] == separator) {
      line = rest;
      return field;
    }
    field += '"';
  }
  return std::nullopt;
}

/// Field `greedy`, unless it is in quotes, takes the rest of the line.
std::vector<std::string> split(std::string_view line, char separator, bool hasQuotes,
                               std::size_t greedy = kNone) {
  std::vector<std::string> fields;
  for (;; line.remove_prefix(1)) {
    std::optional<std::string> field = hasQuotes ? takeQuoted(line, separator) : std::nullopt;
    if (!field) {
      field = line.substr(0, fields.size() == greedy ? kNone : line.find(separator));
      line.remove_prefix(field->size());
    }
    fields.emplace_back(trimField(*field));
    if (line.empty()) return fields;
  }
}

bool beginsWithNumber(std::string_view line) {
  const std::size_t first = line.find_first_not_of(" \t\"+-.");
  return first != kNone && line[first] >= '0' && line[first] <= '9';
}

std::optional<Columns> parseHeader(std::string_view line) {
  const char separator = line.find('\t') != kNone ? '\t' : ',';
  // GLUE's tables, with tabs, have quotes as text.
  const bool hasQuotes = separator == ',' || line.starts_with('"');
  std::vector<std::string> names = split(line, separator, hasQuotes);
  Columns columns{separator, hasQuotes, names.size(), kNone, kNone};
  for (std::size_t i = 0; i < names.size(); ++i) {
    for (char &c : names[i]) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    if (names[i] == "label") columns.label = i;
    if (names[i] == "sentence" || names[i] == "text") columns.text = i;
  }
  if (columns.label != kNone && columns.text != kNone) return columns;
  // Row numbers, as in GLUE's test files and from pandas, would pass for labels.
  if (names[0].empty() || names[0] == "index" || names[0] == "idx" || names[0] == "id")
    throw FileError("the header must name a column 'label', and one 'sentence' or 'text'");
  return std::nullopt;
}

Labelled parseColumns(std::string_view line, const Columns &columns) {
  const bool endsWithText = columns.text + 1 == columns.count;
  std::vector<std::string> fields =
      split(line, columns.separator, columns.hasQuotes, endsWithText ? columns.text : kNone);
  if (endsWithText && fields.size() == columns.text) fields.emplace_back();
  if (fields.size() != columns.count)
    fail("the line has {} fields, but the header has {}", fields.size(), columns.count);
  return {std::move(fields[columns.label]), std::move(fields[columns.text])};
}

Labelled parseLeadingLabels(std::string_view line, int labels) {
  Labelled result;
  char separator = ' ';
  for (int i = 0; i < labels; ++i) {
    line = trimField(line);
    std::optional<std::string> label = takeQuoted(line);
    if (!label) {
      label = line.substr(0, line.find_first_of(kSeparators));
      line.remove_prefix(label->size());
    }
    if (i == 0) result.label = std::move(*label);
    if (line.empty()) return result;
    separator = line[0];
    line.remove_prefix(1);
  }
  std::string_view rest = line;
  const std::optional<std::string> quoted = separator == ',' ? takeQuoted(rest) : std::nullopt;
  result.text = trimField(quoted && rest.empty() ? *quoted : line);
  return result;
}

}  // namespace

void forEachLabelledLine(const std::filesystem::path &path, int labels, BadLines *badLines,
                         const std::function<void(std::string_view, std::string_view)> &onLine) {
  std::optional<Columns> columns;
  bool isFirst = true;
  forEachSampleLine(path, badLines, [&](std::string_view line) {
    if (line.find_first_not_of(kSeparators) == kNone || isBlank(line)) return false;
    if (std::exchange(isFirst, false) && !beginsWithNumber(line)) {
      columns = parseHeader(line);
      return false;
    }
    const Labelled row = columns ? parseColumns(line, *columns) : parseLeadingLabels(line, labels);
    onLine(row.label, row.text);
    return true;
  });
}

}  // namespace fleet::runtime
