#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fleet/table.h"

namespace fleet {

/// The variables of a program: parameters, optimizer state, counters. Running a startup program
/// fills it. Compiled steps work on these very tensors, so a change takes effect at the next step.
/// Copies of a scope share its variables.
///
///   scope.find_var("learning_rate_0")->set({0.01F});
class Scope {
 public:
  /// Returns the variable called `name`, or null if there is none.
  [[nodiscard]] Tensor *find_var(std::string_view name);

  /// Returns the variable called `name`, and creates it with zeros if it is new. Throws if it
  /// exists with another type or shape.
  Tensor &var(const std::string &name, DType dtype, const Shape &shape);

  /// The names of the variables, in alphabetical order.
  [[nodiscard]] std::vector<std::string> var_names() const;

  /// Returns the table of an embedding whose rows are not a variable of this scope, or null if
  /// there is no such table.
  [[nodiscard]] Table *find_table(std::string_view name);
  void set_table(const std::string &name, std::shared_ptr<Table> table);
  [[nodiscard]] std::vector<std::string> table_names() const;

  /// Returns a scope that has no variables yet, and shares this scope's tables.
  [[nodiscard]] Scope with_new_variables() const;

  /// Whether both objects are copies of one scope, and so share their variables.
  [[nodiscard]] bool operator==(const Scope &) const = default;

 private:
  using Variables = std::map<std::string, Tensor, std::less<>>;
  std::shared_ptr<Variables> variables_ = std::make_shared<Variables>();
  using Tables = std::map<std::string, std::shared_ptr<Table>, std::less<>>;
  std::shared_ptr<Tables> tables_ = std::make_shared<Tables>();
};

}  // namespace fleet
