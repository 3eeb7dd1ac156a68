#pragma once

// What defines an optimizer. Each optimizer is a file of this folder that registers its definition.
// The passes, the commands' flags and the Python package all take their optimizers from here.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/optimizers/number_range.h"

namespace fleet::ir {

class ParameterUpdate;

/// A key of the dictionary `optimizer` in `fleet.minimize`, and a keyword in Python.
struct OptimizerSetting {
  enum class Type {
    Number,
    Flag,       ///< False by default.
    NameParts,  ///< A list that selects each parameter whose name contains an entry.
    NameEnds,   ///< A list that selects each parameter whose name ends in an entry.
  };

  /// A number without a default is required.
  static OptimizerSetting number(std::string name, NumberRange range,
                                 std::optional<double> byDefault = std::nullopt) {
    return {std::move(name), Type::Number, range, byDefault};
  }
  static OptimizerSetting flag(std::string name) { return {std::move(name), Type::Flag}; }
  static OptimizerSetting nameParts(std::string name) { return {std::move(name), Type::NameParts}; }
  static OptimizerSetting nameEnds(std::string name) { return {std::move(name), Type::NameEnds}; }

  /// Whether this entry of a list of names selects `parameter`.
  [[nodiscard]] bool selects(std::string_view entry, std::string_view parameter) const {
    return type == Type::NameEnds ? parameter.ends_with(entry)
                                  : parameter.find(entry) != std::string_view::npos;
  }

  std::string name;
  Type type = Type::Number;
  NumberRange range;
  std::optional<double> byDefault;
};

/// An optimizer that has this flag leaves, when it is set, the rows that a step did not look up.
constexpr const char *kLazyMode = "lazy_mode";
/// The list by which LARS and LAMB exempt parameters from their weight decay.
constexpr const char *kExcludeFromDecay = "exclude_from_weight_decay";

struct OptimizerDefinition {
  /// Null if the optimizer has no such setting.
  [[nodiscard]] const OptimizerSetting *findSetting(std::string_view name) const;

  /// The name in `fleet.minimize` and for `--optimizer`, such as "rmsprop".
  std::string kind;
  /// The name in `fleet.optimizer`, such as "RMSProp". An optimizer that only a strategy can choose
  /// has none.
  std::string apiName;
  /// In the order of Python's arguments.
  std::vector<OptimizerSetting> settings;
  /// A zero gradient changes neither the parameter nor the state, so the update can skip the rows
  /// that a sparse gradient lacks.
  bool ignoresZeroGradient = false;
  /// It acts as if it had the flag `lazy_mode`, and that were set.
  bool isAlwaysLazy = false;
  /// The step is divided by the gradient's size, so a gradient that is mere rounding error makes a
  /// full step. `fleet-check` allows for that.
  bool dividesByGradient = false;
  /// Declares the state of one parameter, and computes the new values of both.
  void (*update)(ParameterUpdate &) = nullptr;
};

/// A constant of this type registers an optimizer when the program starts.
struct OptimizerRegistration {
  explicit OptimizerRegistration(OptimizerDefinition definition);
};

/// The registered optimizers, by kind.
[[nodiscard]] const std::map<std::string, OptimizerDefinition, std::less<>> &optimizers();
/// Null if no optimizer has this kind.
[[nodiscard]] const OptimizerDefinition *findOptimizer(std::string_view kind);

}  // namespace fleet::ir
