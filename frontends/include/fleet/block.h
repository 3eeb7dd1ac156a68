#pragma once

// Inspecting and editing a program op by op. docs/reference/dialect.md lists the ops.

#include <map>
#include <variant>
#include <vector>

#include "fleet/program.h"

namespace fleet {

/// The part of a step that an op belongs to, with Paddle's numbers.
enum class OpRole : std::uint8_t { Forward = 0, Backward = 1, Optimize = 2, Rpc = 4, LrSched = 16 };

struct OpDesc {
  using Attribute =
      std::variant<bool, std::int64_t, double, std::string, std::vector<std::int64_t>>;

  std::string type;  ///< Such as "matmul".
  /// The names of the variables or computed values that the op reads. An unnamed value shows as "".
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attrs;
  OpRole role = OpRole::Forward;
  std::string role_var;  ///< The parameter that the op serves, if there is one.
};

/// The ops of a main or a startup program, as they run. After `minimize`, these are the trainers'
/// ops, and the first edit fixes the result of `minimize`: the program then takes no more layers.
/// Every process of a job must make the same edits, before it runs the startup program.
class Block {
 public:
  /// Returns the ops in order; the ops inside a conditional follow that conditional. Reads, writes
  /// and names of variables are not listed, but show as the inputs and outputs of other ops.
  [[nodiscard]] std::vector<OpDesc> ops() const;

  /// The names and shapes of the parameters that are trained, which leaves out frozen ones.
  [[nodiscard]] std::map<std::string, Shape> all_parameters() const;

  /// Declares a variable of the scope, which the startup program fills with `value`.
  void create_var(const std::string &name, const Shape &shape, double value = 0,
                  DType dtype = DType::Float32, Where where = Where::current()) const;

  /// Adds an op at the end. An output that is a variable is written; any other output gives the
  /// result a name. A collective runs over the trainers. Throws a CompileError, and adds nothing,
  /// if the op does not fit. examples/own_ring.cpp has an example.
  void append_op(const OpDesc &op, Where where = Where::current()) const;

 private:
  friend Program;
  Block(std::shared_ptr<frontend::Graph> graph, bool is_startup)
      : graph_(std::move(graph)), is_startup_(is_startup) {}

  std::shared_ptr<frontend::Graph> graph_;
  bool is_startup_;
};

namespace unique_name {

/// Returns `key` followed by a number, as a name that no variable of the default main program has.
[[nodiscard]] std::string generate(const std::string &key);

/// Starts a series of numbers, whose names begin with `prefix`, and returns its id.
[[nodiscard]] std::size_t new_series(const std::string &prefix = {});
/// Makes all the process's programs draw on `series`, and returns the one that they drew on before.
/// Under series 0, each program has its own numbers.
std::size_t switch_to(std::size_t series);

/// Each main program numbers its layers from 0. While a guard lives, all the process's programs
/// draw on one new series instead, so that models which share a scope get different names.
class Guard {
 public:
  Guard();
  ~Guard();
  Guard(const Guard &) = delete;
  Guard &operator=(const Guard &) = delete;

 private:
  std::size_t previous_;
};

}  // namespace unique_name
}  // namespace fleet
