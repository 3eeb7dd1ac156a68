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
    Name,  ///< It may hold delimiters without being in quotes, as a path may.
    Text,  ///< The same, and quotes may be part of it.
  };

  std::string name;                   ///< In a header, and before `=` in the option.
  std::vector<std::string> synonyms;  ///< In a header, in lower case.
  Kind kind = Kind::Value;
  std::size_t width = 1;  ///< The number of values. Their columns are named as in C1 or x_0.

  [[nodiscard]] bool isNamed(std::string_view column) const;
};

[[nodiscard]] ColumnRole labelRole();
[[nodiscard]] ColumnRole textRole();
[[nodiscard]] ColumnRole pathRole();

/// For each role, its columns from 0. A role of several values has as many columns, or one for all.
using ColumnPicks = std::vector<std::vector<std::size_t>>;

class ColumnChoice {
 public:
  /// `option` is empty, or as in "label=stars,text=4" or "x=age,f1:f8,y=price". Throws if it is
  /// malformed or names another role.
  ColumnChoice(std::vector<ColumnRole> roles, std::string_view option);

  [[nodiscard]] const std::vector<ColumnRole> &roles() const { return roles_; }
  [[nodiscard]] bool isGiven() const { return isGiven_; }
  /// Whether the option has anything but columns' numbers.
  [[nodiscard]] bool needsHeader() const;

  /// These throw if a role has no column, or an unclear one.
  [[nodiscard]] ColumnPicks pickByHeader(std::span<const std::string_view> header) const;
  [[nodiscard]] ColumnPicks pickByPosition(std::size_t fields) const;

  /// The end of a message: how to pick the columns.
  [[nodiscard]] std::string advice() const;

 private:
  /// Without a header, the names are empty.
  [[nodiscard]] ColumnPicks pick(const std::vector<std::string> &names, bool hasHeader) const;

  std::vector<ColumnRole> roles_;
  std::vector<std::vector<std::string>> given_;  ///< For each role.
  bool isGiven_;
};

}  // namespace fleet::runtime
