#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <vector>

#include "fleet/size.h"
#include "fleet/tensor.h"

namespace fleet {

namespace frontend {
class Graph;
struct Access;
struct ProgramState;
}  // namespace frontend

class Block;

/// A line of the user's source code. Layers record it, and errors and dumps show it.
class Where {
 public:
  Where(std::source_location place = {})
      : file_(place.file_name()), line_(place.line()), column_(place.column()) {}
  /// A line of source code in another language. `file` must outlive the call that is given this
  /// Where.
  Where(const char *file, std::uint32_t line) : file_(file), line_(line) {}

  static Where current(std::source_location place = std::source_location::current()) {
    return place;
  }

  [[nodiscard]] const char *file_name() const { return file_; }
  [[nodiscard]] std::uint32_t line() const { return line_; }
  [[nodiscard]] std::uint32_t column() const { return column_; }

 private:
  const char *file_;
  std::uint32_t line_, column_ = 0;
};

/// A tensor that a program computes. It has a name and a shape, and a value only when fetched.
class Variable {
 public:
  [[nodiscard]] const std::string &name() const { return name_; }
  /// The shape has -1 for each size that depends on the batch or on a length.
  [[nodiscard]] Shape shape() const;
  /// The same sizes, with an expression for each that is not fixed.
  [[nodiscard]] SizeList sizes() const;
  [[nodiscard]] DType dtype() const;

  /// No gradient flows back through this variable.
  void set_stop_gradient(bool stop) const;
  /// Clamps this variable's gradient before it flows further back.
  void set_error_clip(double min, double max) const;

 private:
  friend frontend::Access;
  Variable(std::shared_ptr<frontend::Graph> graph, std::string name)
      : graph_(std::move(graph)), name_(std::move(name)) {}

  std::shared_ptr<frontend::Graph> graph_;
  std::string name_;
};

/// Something that a test reports. `metrics::Evaluation` lists the kinds. A loss that is a sum of
/// means with different divisors has a measure named "loss" for each, and a test adds these
/// measures up.
struct Measure {
  std::string name;
  std::string kind;
  std::vector<Variable> from;
};

/// The defaults of a reader of sequences. A field that is 0 sets no default.
struct ReaderDefaults {
  std::int64_t seq_len = 0;     ///< The longest sequence.
  std::int64_t max_length = 0;  ///< Sentences are cut to this length, and not to `seq_len`.
  std::int64_t vocab_size = 0;
  std::int64_t batch_tokens = 0;  ///< The tokens in a batch, for a model that is batched by tokens.
};

/// A main program, which takes one step, or a startup program, which initialises the variables of
/// the main programs built with it. Copies of a Program are the same program.
class Program {
 public:
  Program();

  /// Reads the text that save(), to_string(), `fleet-opt` or `fleet-train` wrote, and makes
  /// `startup` its startup program.
  [[nodiscard]] static Program load(const std::filesystem::path &file, const Program &startup);
  /// Writes this main program and its startup program as they were built, with their `minimize`,
  /// whether or not they have run. Every command takes the file. It holds no strategy and no
  /// variable's value.
  void save(const std::filesystem::path &file) const;

  /// Returns a separate copy. With `for_test`, the copy runs only the forward pass, in one process:
  /// it changes no variable, and batch norm and dropout are in test mode.
  [[nodiscard]] Program clone(bool for_test = false) const;

  /// Sets the seed of the initial values and the dropout masks. A main program shares the seed with
  /// its startup program. The default is 0, so runs repeat.
  void set_random_seed(std::uint64_t seed) const;
  [[nodiscard]] std::uint64_t random_seed() const;

  /// Says that the loss is a mean of `count` terms, such as tokens, rather than of the samples.
  /// Testing then weighs each batch by `count`, and so does gradient merge if it finds no divisor.
  void set_loss_count(const Variable &count) const;
  [[nodiscard]] std::optional<Variable> loss_count() const;

  /// Has every test report a measure beside the loss, as in `{"accuracy", "mean", {accuracy}}`.
  void add_measure(const Measure &measure) const;
  /// Names what the model predicts for each sample, for `--predictions` and for exports.
  void set_output(const Variable &output) const;
  /// Names the format of the files that a Plan and the commands feed the program from: a format of
  /// `Reader`, "ngrams", or a format of rows such as "values". A sample's slots go to the inputs in
  /// order.
  void set_reader(const std::string &format, const ReaderDefaults &defaults = {}) const;

  /// Stops training the parameters whose names begin with `prefix`, and returns their number. It
  /// must come before `minimize`, and throws if no name begins so.
  std::int64_t freeze(const std::string &prefix) const;  // NOLINT(modernize-use-nodiscard)

  /// The variables that are fed, in the order in which they were made.
  [[nodiscard]] std::vector<Variable> inputs() const;

  /// The variable with this name. Throws if there is none.
  [[nodiscard]] Variable var(const std::string &name) const;

  /// Returns the program's ops, to inspect or to edit.
  [[nodiscard]] Block global_block() const;

  /// The MLIR text of the main and the startup program. After `minimize`, it has the programs of
  /// every role. With `locations`, each op has the line that made it.
  [[nodiscard]] std::string to_string(bool locations = false) const;

 private:
  friend frontend::Access;
  std::shared_ptr<frontend::ProgramState> state_;
};

/// The programs that this thread's layers add to.
[[nodiscard]] Program default_main_program();
[[nodiscard]] Program default_startup_program();

/// Replaces the default programs while the guard lives. Each main program numbers its layers from
/// 0, so a model that is built twice has the same variables both times.
class ProgramGuard {
 public:
  ProgramGuard(const Program &main, const Program &startup);
  ~ProgramGuard();
  ProgramGuard(const ProgramGuard &) = delete;
  ProgramGuard &operator=(const ProgramGuard &) = delete;

 private:
  Program previous_main_;
  Program previous_startup_;
};

}  // namespace fleet
