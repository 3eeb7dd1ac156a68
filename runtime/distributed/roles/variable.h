#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fleet/role_maker.h"

namespace fleet::runtime {

/// A copy of this process's environment.
[[nodiscard]] Environment processEnvironment();

/// An environment variable whose conversions throw an Error that names it and its value.
class Variable {
 public:
  Variable(const Environment &environment, std::string_view name);

  /// Whether it is set. An empty value counts as unset.
  explicit operator bool() const { return !value_.empty(); }

  [[nodiscard]] const std::string &name() const { return name_; }
  [[nodiscard]] const std::string &value() const { return value_; }

  /// `NAME='value'`.
  [[nodiscard]] std::string str() const;

  /// Throws unless it is set, giving `cause` as the reason why it must be.
  void requireFor(const Variable &cause) const;

  [[nodiscard]] int integer(int min, int max) const;
  [[nodiscard]] double number(double min, double max) const;

  /// The comma-separated items, each with `suffix` added, all of which must then be endpoints.
  [[nodiscard]] std::vector<std::string> endpoints(std::string_view suffix = "") const;

 private:
  std::string name_;
  std::string value_;
};

}  // namespace fleet::runtime
