#pragma once

// Which columns of a delimited file hold what, by its header and by the option `columns`.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fleet::runtime {

/// A part of a sample, such as its label.
struct ColumnRole {
  enum class Kind : std::uint8_t {
    Value,
    Name,  ///< A name may hold delimiters without being in quotes, as a path may.
    Text,  ///< A text may hold delimiters without being in quotes, and quotes may be part of it.
  };

  std::string name;  ///< The role's name in a header, and before `=` in the option.
  std::vector<std::string> synonyms;  ///< Other names that a header may use, in lower case.
  Kind kind = Kind::Value;
  std::size_t width = 1;  ///< The number of values. Their columns are named as in C1 or x_0.

  [[nodiscard]] bool isNamed(std::string_view column) const;
};

[[nodiscard]] ColumnRole labelRole();
[[nodiscard]] ColumnRole textRole();
[[nodiscard]] ColumnRole pathRole();

/// For each role, its columns, numbered from 0. A role of several values has one column for each
/// value, or one column for all of them.
using ColumnPicks = std::vector<std::vector<std::size_t>>;

class ColumnChoice {
 public:
  /// `option` is empty, or as in "label=stars,text=4" or "x=age,f1:f8,y=price". Throws if it is
  /// malformed or names another role.
  ColumnChoice(std::vector<ColumnRole> roles, std::string_view option);

  [[nodiscard]] const std::vector<ColumnRole> &roles() const { return roles_; }
  [[nodiscard]] bool isGiven() const { return isGiven_; }
  /// Whether the option names any column other than by its number.
  [[nodiscard]] bool needsHeader() const;

  /// Both methods throw if a role has no column, or if its column is ambiguous.
  [[nodiscard]] ColumnPicks pickByHeader(std::span<const std::string_view> header) const;
  [[nodiscard]] ColumnPicks pickByPosition(std::size_t fields) const;

  /// The end of an error message, which says how to pick the columns.
  [[nodiscard]] std::string advice() const;

 private:
  /// Picks the columns among `names`. Without a header, each name is empty.
  [[nodiscard]] ColumnPicks pick(const std::vector<std::string> &names, bool hasHeader) const;

  std::vector<ColumnRole> roles_;
  /// The columns that the option gives for each role.
  std::vector<std::vector<std::string>> given_;
  bool isGiven_;
};

}  // namespace fleet::runtime
