#include "runtime/data/files/columns.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <set>

#include "runtime/base/fail.h"
#include "runtime/data/files/text_fields.h"

namespace fleet::runtime {
namespace {

using Names = std::vector<std::string>;
using Columns = std::vector<std::size_t>;

std::optional<std::size_t> parseNumber(std::string_view text) {
  std::size_t number = 0;
  if (!std::ranges::all_of(text, isDigit) || !absl::SimpleAtoi(std::string(text), &number))
    return std::nullopt;
  return number;
}

Columns columnsFrom(std::size_t first, std::size_t count) {
  Columns columns(count);
  std::iota(columns.begin(), columns.end(), first);
  return columns;
}

Columns columnsWhere(const Names &names, const auto &matches) {
  Columns columns;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (matches(names[i])) columns.push_back(i);
  }
  return columns;
}

/// Finds the column that `wanted` names, or else the one that it numbers from 1.
std::size_t findColumn(const Names &names, const std::string &wanted) {
  const Columns named = columnsWhere(names, [&](const auto &name) { return name == wanted; });
  if (named.size() > 1) fail("{} columns are named {}", named.size(), quote(wanted));
  if (named.size() == 1) return named[0];
  const std::size_t number = parseNumber(wanted).value_or(0);
  if (number < 1 || number > names.size())
    fail("none of the {} columns is {}", names.size(), quote(wanted));
  return number - 1;
}

Columns findGiven(const Names &names, const Names &given) {
  Columns columns;
  for (const std::string &entry : given) {
    const std::size_t colon =
        std::ranges::count(names, entry) > 0 ? std::string::npos : entry.find(':');
    const std::size_t first = findColumn(names, entry.substr(0, colon));
    const std::size_t last =
        colon == std::string::npos ? first : findColumn(names, entry.substr(colon + 1));
    if (last < first) fail("the range {} runs backwards", quote(entry));
    std::ranges::copy(columnsFrom(first, last + 1 - first), std::back_inserter(columns));
  }
  return columns;
}

/// The columns that have one of the role's names and a number, in the order of the numbers.
Columns findNumbered(const Names &names, const ColumnRole &role) {
  std::multimap<std::size_t, std::size_t> numbered;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::size_t digits = names[i].find_last_not_of("0123456789") + 1;
    std::string_view stem = std::string_view(names[i]).substr(0, digits);
    if (stem.ends_with('_')) stem.remove_suffix(1);
    const auto number = parseNumber(names[i].substr(digits));
    if (number && role.isNamed(stem)) numbered.emplace(*number, i);
  }
  Columns columns;
  for (const auto &[number, column] : numbered) columns.push_back(column);
  return columns;
}

/// Finds a role's columns in a header. The role's own name is preferred to its synonyms.
Columns findKnown(const Names &names, const ColumnRole &role) {
  Columns columns = role.width > 1 ? findNumbered(names, role) : Columns();
  if (!columns.empty()) return columns;
  columns = columnsWhere(names,
                         [&](const auto &name) { return absl::EqualsIgnoreCase(name, role.name); });
  if (columns.empty())
    columns = columnsWhere(names, [&](const auto &name) { return role.isNamed(name); });
  if (columns.empty()) fail("the header has no column '{}'", role.name);
  if (columns.size() > 1) {
    fail("the columns {} and {} could both be '{}'", quote(names[columns[0]]),
         quote(names[columns[1]]), role.name);
  }
  return columns;
}

}  // namespace

bool ColumnRole::isNamed(std::string_view column) const {
  const std::string lower = absl::AsciiStrToLower(std::string(column));
  return absl::EqualsIgnoreCase(lower, name) || std::ranges::count(synonyms, lower) > 0;
}

ColumnRole labelRole() {
  return {"label",
          {"labels", "target", "class", "class_id", "category", "sentiment", "click", "y"}};
}

ColumnRole textRole() {
  return {"text",
          {"sentence", "review", "content", "comment", "tweet", "transcription"},
          ColumnRole::Kind::Text};
}

ColumnRole pathRole() {
  return {"path",
          {"file", "filename", "file_name", "filepath", "file_path", "image", "image_path", "img"},
          ColumnRole::Kind::Name};
}

ColumnChoice::ColumnChoice(std::vector<ColumnRole> roles, std::string_view option)
    : roles_(std::move(roles)), given_(roles_.size()), isGiven_(!option.empty()) {
  if (!isGiven_) return;
  const auto refuse = [&] { fail("the columns {} cannot be used; {}", quote(option), advice()); };
  Names *current = nullptr;
  for (const std::string &entry : Names(absl::StrSplit(std::string(option), ','))) {
    const std::size_t equals = entry.find('=');
    if (equals != std::string::npos) {
      const auto role = std::ranges::find(roles_, trim(std::string_view(entry).substr(0, equals)),
                                          &ColumnRole::name);
      if (role == roles_.end()) refuse();
      current = &given_[role - roles_.begin()];
      if (!current->empty()) refuse();
    }
    const std::string column(trim(std::string_view(entry).substr(equals + 1)));
    if (current == nullptr || column.empty()) refuse();
    current->push_back(absl::AsciiStrToLower(column));
  }
}

bool ColumnChoice::needsHeader() const {
  return std::ranges::any_of(given_, [](const Names &entries) {
    return std::ranges::any_of(entries, [](const std::string &entry) {
      return entry.find_first_not_of("0123456789:") != std::string::npos;
    });
  });
}

ColumnPicks ColumnChoice::pickByHeader(std::span<const std::string_view> header) const {
  Names names;
  for (const std::string_view name : header)
    names.push_back(absl::AsciiStrToLower(std::string(name)));
  return pick(names, true);
}

ColumnPicks ColumnChoice::pickByPosition(std::size_t fields) const {
  return pick(Names(fields), false);
}

ColumnPicks ColumnChoice::pick(const Names &names, bool hasHeader) const {
  ColumnPicks picks;
  std::set<std::size_t> used;
  for (std::size_t i = 0, position = 0; i < roles_.size(); position += roles_[i++].width) {
    const ColumnRole &role = roles_[i];
    if (!given_[i].empty()) {
      picks.push_back(findGiven(names, given_[i]));
    } else {
      picks.push_back(hasHeader ? findKnown(names, role) : columnsFrom(position, role.width));
    }
    if (picks[i].size() != 1 && picks[i].size() != role.width)
      fail("'{}' has {} columns, but needs {}", role.name, picks[i].size(), role.width);
    for (const std::size_t column : picks[i]) {
      if (column >= names.size()) fail("there is no column {} for '{}'", column + 1, role.name);
      if (!used.insert(column).second) fail("column {} would be read twice", column + 1);
    }
  }
  return picks;
}

std::string ColumnChoice::advice() const {
  constexpr std::size_t kMostShown = 6;
  Names parts;
  for (const ColumnRole &role : std::span(roles_).first(std::min(roles_.size(), kMostShown)))
    parts.push_back(role.name + (role.width > 1 ? "=FIRST:LAST" : "=COLUMN"));
  if (roles_.size() > kMostShown) parts.emplace_back("...");
  return fmt::format("pick them by name or number with --columns {}, or the option `columns`",
                     absl::StrJoin(parts, ","));
}

}  // namespace fleet::runtime
