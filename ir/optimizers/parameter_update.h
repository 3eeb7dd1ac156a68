#pragma once

// What an optimizer's definition builds its update with.

#include "ir/builder.h"
#include "ir/optimizers/definition.h"

namespace fleet::ir {

/// One step of an optimizer for one parameter. The parameter, the gradient and the state are dense
/// and of one shape: they hold all rows, or the rows that a sparse gradient has.
class ParameterUpdate {
 public:
  explicit ParameterUpdate(Builder &builder) : b(builder) {}
  virtual ~ParameterUpdate() = default;

  virtual Expr parameter() const = 0;
  /// The gradient after clipping and the regularizer.
  virtual Expr gradient() const = 0;
  /// Whether the parameter is a sparse embedding's, of which a step uses only some rows.
  virtual bool isTable() const = 0;
  /// The learning rate, a scalar.
  virtual Expr rate() const = 0;

  /// The value of a setting that the definition lists.
  virtual double number(StringRef setting) const = 0;
  /// Whether a flag is set, or a list of names selects this parameter.
  virtual bool holds(StringRef setting) const = 0;

  /// Declares and reads state of the parameter's shape. Its variable is `PARAMETER_NAME_0`.
  virtual Expr state(StringRef name, double initial) = 0;
  Expr state(StringRef name) { return state(name, 0); }
  /// Declares and reads a scalar that is `base` to the power of the update's number, counted
  /// from 1.
  virtual Expr power(StringRef name, double base) = 0;

  /// Gives the parameter, or state of its shape, the value that it has after the step.
  virtual void assign(Value old, Value updated) = 0;
  /// Assigns each result of `op` to the corresponding one of `olds`.
  void assignResults(ArrayRef<Value> olds, Operation *op) {
    for (auto [old, updated] : llvm::zip_equal(olds, op->getResults())) assign(old, updated);
  }

  Builder &b;
};

/// The sum of the squares of all elements.
Expr sumOfSquares(const Expr &x);
/// The Euclidean norms of two tensors, which servers that hold parts of them complete in one round.
std::pair<Expr, Expr> normsOf(const Expr &x, const Expr &y);
/// A layer-wise optimizer's trust ratio: `ratio` if both norms are positive, and otherwise 1.
Expr trustRatio(const Expr &ratio, const Expr &firstNorm, const Expr &secondNorm);

/// The kind of the optimizer, on the `fleet.write` of a parameter whose update is plain arithmetic.
/// The other updates have an op that is named after their optimizer, such as `fleet.adam`.
constexpr llvm::StringLiteral kOptimizerAttr = "optimizer";

/// The optimizer that `op` is the update of, by either of those two signs. Null for any other op.
const OptimizerDefinition *optimizerOf(Operation *op);

}  // namespace fleet::ir
