#pragma once

// Gradients that a program computes for itself. They are ordinary variables, which can be fetched,
// used by other layers, and differentiated again. `minimize` needs none of this.

#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "fleet/program.h"

namespace fleet {

/// A parameter may be given by its name.
using VariableOrName = std::variant<Variable, std::string>;

struct GradientOptions {
  /// The gradient of each target. An empty list, or an empty entry, stands for ones.
  std::vector<std::optional<Variable>> target_gradients;
  /// The names of the parameters and the other variables through which no gradient flows.
  std::vector<std::string> no_grad_set;
};

/// The gradient of the sum of `targets` for each of the `inputs`, named like `x@GRAD`. It is empty
/// for an input that no target depends on. A parameter's gradient covers all the layers that use
/// it.
[[nodiscard]] std::vector<std::optional<Variable>> gradients(
    const std::vector<Variable> &targets, const std::vector<VariableOrName> &inputs,
    const GradientOptions &options = {}, Where where = Where::current());

/// The name and the gradient of each parameter that `loss` depends on. `parameters` limits them to
/// those with these names.
std::vector<std::pair<std::string, Variable>> append_backward(
    const Variable &loss, const std::optional<std::vector<std::string>> &parameters = {},
    const std::vector<std::string> &no_grad_set = {}, Where where = Where::current());

/// A loss whose gradient for each named parameter is the given variable. Minimizing it applies
/// gradients that the program has computed or changed itself. Its value has no meaning.
[[nodiscard]] Variable loss_with_gradients(
    const std::vector<std::pair<std::string, Variable>> &gradients, Where where = Where::current());

}  // namespace fleet
