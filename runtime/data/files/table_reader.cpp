#include "runtime/data/files/table_reader.h"

#include <algorithm>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/data/files/text_fields.h"

namespace fleet::runtime {
namespace {

using Parts = std::vector<std::string_view>;

/// The delimiters, in the order in which they are tried.
constexpr std::string_view kDelimiters = "\t;, ";
/// The characters that a blank record may have. The last two bytes are a no-break space.
constexpr std::string_view kBlankRecord = " \t,;\"\f\v\xc2\xa0";

bool contains(std::string_view text, char c) { return text.find(c) != std::string_view::npos; }

bool isBlankRecord(std::string_view line) {
  return line.find_first_not_of(kBlankRecord) == std::string_view::npos;
}

std::string delimitersIn(std::string_view line) {
  std::string present;
  for (const char delimiter : kDelimiters) {
    if (contains(line, delimiter)) present += delimiter;
  }
  return present.empty() ? "," : present;
}

/// Between tabs or spaces, files often have quotes as text.
bool isCsvDelimiter(char delimiter) { return delimiter == ',' || delimiter == ';'; }

void dropEmpty(Parts &parts) { std::erase(parts, std::string_view()); }

/// The text from the start of `first` to the end of `last`, which are parts of one line.
std::string_view spanning(std::string_view first, std::string_view last) {
  return {first.begin(), last.end()};
}

}  // namespace

TableReader::TableReader(LineReader &lines, TableFormat format)
    : lines_(lines), format_(std::move(format)), choice_(format_.roles, format_.columns) {
  for (std::size_t role = 0; role < format_.roles.size(); ++role) {
    if (format_.roles[role].kind != ColumnRole::Kind::Value) freeRole_ = role;
    values_ += format_.roles[role].width;
  }
}

bool TableReader::next() {
  if (!nextLine()) return false;
  if (!hasStarted_) {
    if (isNumberedHeader() && !nextLine()) return false;
    const bool isHeader = start();
    hasStarted_ = true;
    if (isHeader && !nextLine()) return false;
  }
  if (hasQuote_) splitRecord();  // Only splitting tells where a quoted record ends.
  if (unquoted_.moreLines > 0) refuseEnclosedSamples();
  return true;
}

bool TableReader::nextLine() {
  for (; unquoted_.moreLines > 0; --unquoted_.moreLines) std::ignore = lines_.next();
  std::optional<std::string_view> line = lines_.next();
  while (line && isBlankRecord(*line) && !(format_.keepsEmptyText && *line == "\"\""))
    line = lines_.next();
  if (!line) return false;
  number_ = lines_.number();
  hasQuote_ = contains(*line, '"');
  line_ = hasQuote_ || !hasStarted_ ? lineCopy_.assign(*line) : *line;
  isSplit_ = false;
  return true;
}

bool TableReader::isNumberedHeader() {
  constexpr std::string_view kBetweenFields = "\t;,\"";
  const Parts names = splitAtAnyOf(line_, kBetweenFields);
  if (names.size() < 2) return false;
  for (std::size_t column = 0; column < names.size(); ++column) {
    if (names[column] != std::to_string(column)) return false;
  }
  // A choice such as x=0:1 goes by the header's names, since numbers begin with 1.
  const auto isSample = [&](char delimiter) { return startAsSample(delimiter); };
  if (choice_.isGiven() && std::ranges::none_of(delimitersIn(line_), isSample)) return false;
  const auto refuse = [&](std::string_view cause) {
    fail("{}, line {}: cannot tell the columns from {}: {}; {}", lines_.name(), number_,
         quote(line_), cause, choice_.advice());
  };
  if (line_.starts_with("\"\"") || contains(kDelimiters, line_[0])) {
    if (!choice_.isGiven()) refuse("pandas has written an index before them");
    return true;
  }

  std::optional<std::string_view> next = lines_.peek();
  for (std::size_t skipped = 1; next && isBlankRecord(*next); ++skipped)
    next = lines_.peek(skipped);
  // Before a row of fractions or text, a row such as 0,1,2 is a header, unless it is as short as
  // 0,1.
  const bool hasOthers =
      next && next->find_first_not_of("0123456789+-\t;, \"") != std::string_view::npos;
  if (hasOthers && (names.size() > 2 || freeRole_)) return true;
  if (!choice_.isGiven()) {
    refuse(
        "it may be pandas' header, which must then be removed, or a sample, which it is once the "
        "columns are picked");
  }
  return false;
}

bool TableReader::start() {
  const std::string delimiters = delimitersIn(line_);
  if (choice_.isGiven()) {
    const auto isSample = [&](char delimiter) { return startAsSample(delimiter); };
    if (!choice_.needsHeader() && std::ranges::any_of(delimiters, isSample)) return false;
  } else {
    startWithoutHeader();
    if (splitAtAnyDelimiter()) {
      refuseUnnamedColumns();
      const auto hasMore = [&](Fields fields) { return fields.size() > count_; };
      textHasTabs_ = endsWithFreeColumn() && !(hasMore(all_) && holdsForMost('\t', hasMore));
      return false;
    }
  }

  std::string cause;
  std::size_t mostFields = 0;
  for (const char delimiter : delimiters) {
    try {
      startAsHeader(delimiter);
      return true;
    } catch (const Error &error) {
      const std::size_t fields = delimiter == ' ' ? 1 : all_.size();
      if (fields > mostFields) cause = error.what();
      mostFields = std::max(mostFields, fields);
    }
  }
  split(delimiters[0]);
  if (!choice_.isGiven() && std::ranges::any_of(all_, format_.isData)) {
    startWithoutHeader();
    return false;
  }
  fail("{}, line {}: cannot tell the columns from {}: {}; {}", lines_.name(), number_, quote(line_),
       cause, choice_.advice());
}

bool TableReader::startAsSample(char delimiter) {
  setColumns({}, 0);
  split(delimiter);
  try {
    setColumns(choice_.pickByPosition(all_.size()), all_.size());
  } catch (const Error &) {
    return false;  // The line is tried as a header next, which reports the cause.
  }
  delimiter_ = delimiter;
  if (!hasKey(all_)) return false;
  // A text that is picked last takes the rest of the line, unless the file has columns after it.
  const auto isAsWide = [&](Fields fields) { return fields.size() == count_; };
  if (freeColumn_ && std::ranges::max(picks_)[0] == *freeColumn_ &&
      (delimiter == ' ' || !holdsForMost(delimiter, isAsWide)))
    count_ = *freeColumn_ + 1;
  textHasTabs_ = endsWithFreeColumn();
  return true;
}

void TableReader::startAsHeader(char delimiter) {
  setColumns({}, 0);
  split(delimiter);
  ColumnPicks picks = choice_.pickByHeader(all_);
  std::vector<std::size_t> order;
  for (const auto &columns : picks) order.insert(order.end(), columns.begin(), columns.end());
  // Any sentence could pass for names between spaces, of which some are known.
  if (delimiter == ' ' && !choice_.isGiven() && order.size() < all_.size())
    fail("the header has other columns too, and only spaces between them");
  setColumns(std::move(picks), all_.size());
  delimiter_ = delimiter;
  hasHeader_ = true;
  hasQuotedHeader_ = line_.starts_with('"');
  isInOrder_ = delimiter != ';' && values_ == count_ && order.size() == count_ &&
               std::ranges::is_sorted(order);
}

void TableReader::startWithoutHeader() {
  if (freeRole_) {
    setColumns(choice_.pickByPosition(format_.roles.size()), format_.roles.size());
    if (count_ == 1) delimiter_ = ',';
    return;
  }
  setColumns({}, 0);
  delimiter_ = delimitersIn(line_)[0];
  split(*delimiter_);
  // Only the first row can show that a delimiter ends each row, and is not one value too many.
  if (format_.takesEmptyFields && all_.size() == values_ + 1 && all_.back().empty()) {
    const char delimiter = *delimiter_;
    setColumns(choice_.pickByPosition(values_), values_ + 1);
    delimiter_ = delimiter;
    return;
  }
  isInOrder_ = delimiter_ != ';';
}

void TableReader::setColumns(ColumnPicks picks, std::size_t count) {
  picks_ = std::move(picks);
  count_ = count;
  freeColumn_ = freeRole_ && !picks_.empty() ? std::optional(picks_[*freeRole_][0]) : std::nullopt;
  delimiter_.reset();
  isInOrder_ = false;
  textHasTabs_ = false;
}

bool TableReader::holdsForMost(char delimiter, const std::function<bool(Fields)> &holds) const {
  constexpr std::size_t kLinesAhead = 50;
  int lead = 0;
  for (std::size_t skipped = 0; skipped < kLinesAhead; ++skipped) {
    const std::optional<std::string_view> line = lines_.peek(skipped);
    if (!line) break;
    const std::optional<CsvRecord> record = parseCsvRecord(*line, delimiter, nullptr);
    if (!record) continue;
    const Parts fields(record->fields.begin(), record->fields.end());
    if (hasKey(fields)) lead += holds(fields) ? 1 : -1;
  }
  return lead >= 0;
}

// In "0,1,a fine film", the label could be either number.
void TableReader::refuseUnnamedColumns() const {
  if (freeColumn_ != 1 || all_.size() != 2) return;
  const auto hasTwoKeys = [&](Fields fields) {
    return fields.size() > 2 && format_.isKey(trim(fields[0])) && format_.isKey(trim(fields[1]));
  };
  for (const char delimiter : {',', ';'}) {
    if (!hasTwoKeys(splitAtAnyOf(line_, {&delimiter, 1})) || !holdsForMost(delimiter, hasTwoKeys))
      continue;
    fail("{}, line {}: cannot tell the columns from {}: there is no header; {}", lines_.name(),
         number_, quote(line_), choice_.advice());
  }
}

// A quote that begins one sample's text and a quote that ends another's make valid CSV by chance.
void TableReader::refuseEnclosedSamples() const {
  // Only a writer of CSV quotes the first field, or doubles quotes.
  const auto hasQuote = [](std::string_view field) { return contains(field, '"'); };
  if (count_ < 2 || hasQuotedHeader_ || line_.starts_with('"') ||
      std::ranges::any_of(all_, hasQuote))
    return;
  for (std::size_t ahead = 0; ahead <= unquoted_.moreLines; ++ahead) {
    const std::string_view line = ahead == 0 ? line_ : lines_.peek(ahead - 1).value_or("");
    const Parts fields = splitAtAnyOf(line, {&splitAt_, 1});
    if (!isBlankRecord(line) && (fields.size() < count_ || !hasKey(fields))) return;
  }
  fail(
      "{}, line {}: cannot tell whether lines {} to {} are samples with stray quotes, or one "
      "sample; "
      "write the file with every field in CSV's quotes",
      lines_.name(), number_, number_, number_ + unquoted_.moreLines);
}

void TableReader::splitRecord() {
  if (std::exchange(isSplit_, true)) return;
  if (delimiter_) {
    split(*delimiter_);
  } else {
    splitAtAnyDelimiter();
  }
}

bool TableReader::splitAtAnyDelimiter() {
  const std::string delimiters = delimiter_ ? std::string(1, *delimiter_) : delimitersIn(line_);
  for (const char delimiter : delimiters) {
    split(delimiter);
    if (hasKey(all_)) return true;
  }
  split(delimiters[0]);
  return false;
}

bool TableReader::hasKey(Fields fields) const {
  const std::size_t column = picks_.empty() ? 0 : picks_[format_.key][0];
  return column < fields.size() && format_.isKey(trim(fields[column]));
}

void TableReader::split(char delimiter) {
  unquoted_.moreLines = 0;
  splitAt_ = delimiter;
  splitUnquoted(delimiter);
  if (hasQuote_) takeOffQuotes(delimiter);
}

void TableReader::splitUnquoted(char delimiter) {
  const bool endsFree = endsWithFreeColumn();
  const bool merges = freeColumn_ && (hasHeader_ ? endsFree || delimiter == ' '
                                                 : delimiter != '\t' || textHasTabs_);
  all_.clear();
  for (std::string_view rest = line_;;) {
    if (delimiter == ' ') rest = trim(rest);
    const bool takesRest = merges && endsFree && all_.size() == *freeColumn_;
    const std::size_t end = takesRest ? std::string_view::npos : rest.find(delimiter);
    all_.push_back(trim(rest.substr(0, end)));
    if (end == std::string_view::npos) break;
    rest.remove_prefix(end + 1);
  }
  if (count_ > 0 && all_.size() > count_ && !hasHeader_ && !choice_.isGiven()) dropEmpty(all_);
  if (merges && all_.size() > count_) {
    const auto first = all_.begin() + *freeColumn_;
    const auto last = first + (all_.size() - count_);
    *first = spanning(*first, *last);
    all_.erase(first + 1, last + 1);
  }
  if (delimiter == ' ' && format_.keyHasSpaces && freeColumn_ == 1 && count_ == 2) extendKey();
}

// In "my scans/1.png some text", only the files tell where the path ends.
void TableReader::extendKey() {
  constexpr std::size_t kLongestPath = 4096;
  const std::string_view line = trim(line_);
  for (std::size_t end = 1; end <= std::min(line.size(), kLongestPath); ++end) {
    if ((end < line.size() && line[end] != ' ') || !format_.isKey(line.substr(0, end))) continue;
    all_ = {line.substr(0, end), trim(line.substr(end))};
    return;
  }
}

void TableReader::takeOffQuotes(char delimiter) {
  // A stray quote in a row of numbers must not take the next rows with it.
  const bool maySpan = freeRole_ || hasHeader_;
  std::optional<CsvRecord> record = parseCsvRecord(line_, delimiter, maySpan ? &lines_ : nullptr);
  if (!record) return;
  unquoted_.fields = std::move(record->fields);
  Parts parts;
  for (const std::string &field : unquoted_.fields) parts.push_back(trim(field));
  const bool isSurplus = count_ > 0 && parts.size() > count_ && !hasHeader_ && !choice_.isGiven();
  if (isSurplus || (delimiter == ' ' && parts.size() != count_)) dropEmpty(parts);

  if (count_ > 0 && parts.size() != count_) {
    // The record is damaged, unless its quotes lie inside a text that has delimiters.
    const auto isQuoted = [](std::string_view field) { return field.starts_with('"'); };
    // Quotes also lie inside the text if they begin a last text and end before it does, as in the
    // line: 0,"Jaws", it is not
    const bool textGoesOn = endsWithFreeColumn() &&
                            format_.roles[*freeRole_].kind == ColumnRole::Kind::Text &&
                            parts.size() > count_ && !parts.back().empty();
    const Fields others = Fields(all_).first(all_.size() - (textGoesOn ? 1 : 0));
    if (isCsvDelimiter(delimiter) && record->moreLines == 0 &&
        std::ranges::any_of(others, isQuoted))
      all_ = std::move(parts);
    return;
  }
  if (!isCsvDelimiter(delimiter) && !hasQuotedHeader_) {
    const auto enclosesRecords = [](std::string_view field) {
      return contains(field, '\n') && contains(field, '\t');
    };
    if (record->moreLines > 0 && (delimiter == ' ' || std::ranges::any_of(parts, enclosesRecords)))
      return;
    // Quotes that a writer had no need of are part of the text, as they are in GLUE's files.
    const bool quotesAll = !hasHeader_ && line_.starts_with('"');
    if (freeColumn_ && format_.roles[*freeRole_].kind == ColumnRole::Kind::Text && !quotesAll &&
        all_.size() == count_ && record->moreLines == 0 &&
        (delimiter == ' ' || parts[*freeColumn_].find_first_of("\"\t") == std::string_view::npos))
      parts[*freeColumn_] = all_[*freeColumn_];
  }
  all_ = std::move(parts);
  unquoted_.moreLines = record->moreLines;
}

std::optional<std::string_view> TableReader::plainLine() const {
  if (!isInOrder_ || hasQuote_) return std::nullopt;
  if (format_.takesEmptyFields) return line_;
  // Such a parser would pass over an empty field. Without a header, tabs may only align columns.
  const char delimiter = hasHeader_ && delimiter_ == '\t' ? '\t' : ',';
  const auto is = [&](std::size_t at, char wanted) { return line_[at] == wanted ? 1U : 0U; };
  unsigned hasEmpty = line_.starts_with(delimiter) ? 1U : 0U;
  for (std::size_t at = 0; at + 2 < line_.size(); ++at)
    hasEmpty |=
        is(at, delimiter) & (is(at + 1, delimiter) | (is(at + 1, ' ') & is(at + 2, delimiter)));
  return hasEmpty == 0 ? std::optional(line_) : std::nullopt;
}

Fields TableReader::fields() {
  splitRecord();
  if (picks_.empty()) {
    for (const std::string_view field : all_) refuseComma(field);
    return all_;
  }
  if (freeColumn_ == all_.size() && all_.size() + 1 == count_) all_.emplace_back();
  while (freeRole_ && all_.size() > count_ && all_.back().empty()) all_.pop_back();
  if (all_.size() != count_) {
    if (hasHeader_) fail("the line has {} fields, but the header has {}", all_.size(), count_);
    fail("the line has {} field{}, not {}; if the file has other columns, {}", all_.size(),
         all_.size() == 1 ? "" : "s", count_, choice_.advice());
  }
  picked_.clear();
  for (std::size_t i = 0; i < picks_.size(); ++i) {
    const ColumnRole &role = format_.roles[i];
    const bool isList = picks_[i].size() != role.width;
    for (const std::size_t column : picks_[i]) {
      if (!freeRole_ && (!isList || delimiter_ == ';')) refuseComma(all_[column]);
      picked_.push_back(all_[column]);
    }
    if (!isList) continue;
    const Parts values = splitAtAnyOf(picked_.back(), " ,");
    if (values.size() != role.width)
      fail("column '{}' has {} values, but needs {}", role.name, values.size(), role.width);
  }
  return picked_;
}

// 1,234 is a fraction in some countries, and over a thousand in others.
void TableReader::refuseComma(std::string_view field) const {
  if (isCsvDelimiter(*delimiter_) && contains(field, ','))
    fail("{} has a comma; write numbers as in 1234.5", quote(field));
}

void forEachRecord(LineReader &lines, TableFormat format, BadLines *badLines,
                   const std::function<void(Fields)> &onRecord,
                   const std::function<void()> &onSkip) {
  TableReader table(lines, std::move(format));
  SampleLines samples(lines.name(), badLines);
  while (table.next()) {
    const bool isRead = samples.attempt(table.number(), [&] {
      onRecord(table.fields());
      return true;
    });
    if (!isRead && onSkip) onSkip();
  }
  samples.finish();
}

}  // namespace fleet::runtime
