#pragma once

// Branches, loops, and steps that the user defines. The functions that these layers take are called
// at once to build ops, except for a HostFunction.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "fleet/program.h"

namespace fleet::layers {

/// cond() for branches with any number of results, whose types and shapes must agree.
std::vector<Variable> cond_all(const Variable &pred,
                               const std::function<std::vector<Variable>()> &true_fn,
                               const std::function<std::vector<Variable>()> &false_fn,
                               Where where = Where::current());

/// Replaces `loop_vars` with what `body` makes of them for as long as `cond` gives true, and
/// returns their last values. `body` keeps their types and shapes, and changes no stored variable.
/// The gradient of n rounds takes no memory for each, but about n √n more rounds.
std::vector<Variable> while_loop(
    const std::function<Variable(const std::vector<Variable> &)> &cond,
    const std::function<std::vector<Variable>(const std::vector<Variable> &)> &body,
    const std::vector<Variable> &loop_vars, Where where = Where::current());

/// Gives the gradient of each input from that of each result. An empty entry stands for zeros, and
/// a result that is not float32 has one.
using GradientFunction = std::function<std::vector<std::optional<Variable>>(
    const std::vector<std::optional<Variable>> &)>;

/// Returns `results`, through which gradients flow only as `backward` says, and only to `inputs`.
std::vector<Variable> custom_gradient(const std::vector<Variable> &results,
                                      const std::vector<Variable> &inputs,
                                      const GradientFunction &backward,
                                      Where where = Where::current());

/// Fills `results`, which start as zeros, from `inputs`.
using HostFunction =
    std::function<void(const std::vector<Tensor> &inputs, const std::vector<Tensor> &results)>;

/// Calls `function` while a step runs. The results have the types and shapes of `like`, and no
/// gradient but a custom_gradient(). What the function throws ends the step.
///
/// Without results it is called in each step. Otherwise it is called where its results are needed,
/// perhaps twice, and must give each sample a result that depends on no other. A program with such
/// a call cannot be saved.
std::vector<Variable> host_call(const std::string &name, HostFunction function,
                                const std::vector<Variable> &inputs,
                                const std::vector<Variable> &like, Where where = Where::current());

struct PrintOptions {
  std::string message;
  std::int64_t first_n = -1;    ///< How often to print. -1 sets no limit.
  std::int64_t summarize = 20;  ///< The most elements to print. -1 sets no limit.
  bool name = true, type = true, shape = true;
  bool forward = true;   ///< Prints the value.
  bool backward = true;  ///< Prints its gradient, if a step computes that.
};

/// Returns `x`, and prints it to standard output in each step. An inference model prints nothing.
Variable print(const Variable &x, const PrintOptions &options = {}, Where where = Where::current());

}  // namespace fleet::layers
