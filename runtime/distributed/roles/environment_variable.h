#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fleet/role_maker.h"

namespace fleet::runtime {

/// A copy of this process's environment.
[[nodiscard]] Environment processEnvironment();

/// An environment variable whose conversions throw an Error that names it and its value.
class EnvironmentVariable {
 public:
  EnvironmentVariable(const Environment &environment, std::string_view name);

  /// Whether the variable is set. An empty value counts as unset.
  explicit operator bool() const { return !value_.empty(); }

  [[nodiscard]] const std::string &name() const { return name_; }
  [[nodiscard]] const std::string &value() const { return value_; }

  /// The variable as messages show it: `NAME='value'`.
  [[nodiscard]] std::string str() const;

  /// Throws unless the variable is set. The error names `cause` as the variable that needs it.
  void requireFor(const EnvironmentVariable &cause) const;

  [[nodiscard]] int integer(int min, int max) const;
  [[nodiscard]] double number(double min, double max) const;

  /// Splits the value at commas and appends `suffix` to each item. Throws unless every result is an
  /// endpoint.
  [[nodiscard]] std::vector<std::string> endpoints(std::string_view suffix = "") const;

 private:
  std::string name_;
  std::string value_;
};

}  // namespace fleet::runtime
