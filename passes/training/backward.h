#pragma once

// Reverse-mode differentiation of a list of ops.

#include "passes/passes.h"

namespace fleet::passes {

/// The gradient of a half float is kept in f32.
Type gradientTypeOf(Value value);

/// Adds `value` to `active`, unless it holds no floats or its gradient is stopped.
void activate(Value value, DenseSet<Value> &active);
/// The results of `ops` through which a gradient can flow to one of the `sources`.
DenseSet<Value> findActive(ArrayRef<Operation *> ops, const DenseSet<Value> &sources,
                           const DenseSet<Value> &stopped);

bool readsParameter(Operation *op);
/// Whether a conditional around `read` may have written the variable by then.
bool followsWrite(ReadOp read);

/// Gives the copy of an op the tags of `b`, and erases the names, writes and printing in it.
void dropEffects(Builder &b, Operation *copy);
/// Erases the scans under `root` that a backward pass has replaced.
void eraseReplacedScans(Operation *root);

/// The backward pass of one block.
class Backward final : public Pullback {
 public:
  /// `active` holds the values that need a gradient. Limits on errors scale with `unit`.
  Backward(Builder &builder, DenseSet<Value> &active, Value unit)
      : Pullback(builder), active_(active), unit_(unit) {}

  /// Propagates the gradients of the `outputs` back through `ops`, whose active results are known.
  LogicalResult propagate(ArrayRef<Operation *> ops, ValueRange outputs, ValueRange gradients);

  /// The whole gradient of `value`, sparse if all its parts are. Null if nothing reached it.
  Value total(Value value);
  Value sum(ArrayRef<Value> parts);

  Expr of(Value result) override;
  void add(Value operand, Value gradient) override;
  void refuse() override { refused_ = true; }

 private:
  /// Does what propagate() does for ops that the backward pass has just built.
  LogicalResult run(ArrayRef<Operation *> ops, ValueRange outputs, ValueRange gradients);

  /// Computes the decomposition again from copies of the operands, so that the forward pass stores
  /// none of the values inside it.
  void differentiateDecomposition(Composite op);
  void differentiate(IfOp op);
  void differentiate(ScanOp op);
  void differentiate(WhileOp op);
  void differentiate(CustomGradientOp op);

  /// The arguments of a loop that are active in some round. `next` is what its first ones become.
  DenseSet<Value> findActiveStates(Operation *loop, ValueRange next) const;
  /// Computes `block` again, without its effects, and returns the gradients of some of its
  /// `arguments` and then of the `inputs` that it takes from outside. `copies` must have its
  /// arguments.
  SmallVector<Value> differentiateAgain(Block &block, mlir::IRMapping &copies, ValueRange originals,
                                        ValueRange outputGradients, ValueRange arguments,
                                        ArrayRef<Value> inputs);

  DenseSet<Value> &active_;
  Value unit_;
  DenseMap<Value, SmallVector<Value>> parts_;
  DenseSet<Value> finished_;
  bool refused_ = false;
};

}  // namespace fleet::passes
