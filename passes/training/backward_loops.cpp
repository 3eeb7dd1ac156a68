// The backward pass of a `fleet.while`, which computes the rounds again instead of keeping them.

#include "mlir/Transforms/RegionUtils.h"
#include "passes/training/backward.h"

namespace fleet::passes {
namespace {

using Values = SmallVector<Value>;

/// Builds loops that go through the rounds of one `fleet.while`.
class Rounds {
 public:
  /// Gives, for the rounds that begin with `state`, the gradients of the active carried values
  /// before them and then of the captured values. `gradients` are those after them.
  using Undo =
      llvm::function_ref<Values(ValueRange state, const Expr &rounds, ValueRange gradients)>;

  Rounds(Builder &b, WhileOp op, ArrayRef<Value> captured) : b_(b), op_(op), captured_(captured) {}

  /// The number of rounds that the loop takes.
  Expr count() {
    Values initial = op_.getInitial();
    initial.push_back(b_.constant(0, tensorType({}, b_.getI64Type())));
    WhileOp counting = b_.repeat(initial, op_.getCondition(), [&](ValueRange carried) {
      Values next = takeOne(carried.drop_back());
      next.insert(std::prev(next.end()), b_(carried.back()) + 1.0);
      return next;
    });
    return b_(counting.getOutputs().back());
  }

  /// Undoes the `rounds` that begin with `start`, from the last one on and `stride` at a time.
  Values undo(ValueRange start, const Expr &rounds, const Term &stride, ValueRange gradients,
              Undo some) {
    Values initial = gradients;
    for (const Value value : captured_) initial.push_back(b_.constant(0, gradientTypeOf(value)));
    initial.push_back(rounds);
    WhileOp loop = b_.repeat(initial, isPositive(rounds), [&](ValueRange carried) {
      const Expr end = b_(carried.back());
      const Expr begin = maximum(end - stride, 0.0);
      const Values state = advance(start, begin);
      Values next = some(state, end - begin, carried.take_front(gradients.size()));
      for (auto [sum, term] : llvm::drop_begin(llvm::zip(carried, next), gradients.size()))
        term = b_(sum) + b_(term);
      next.append({begin, isPositive(begin)});
      return next;
    });
    return loop.getOutputs().drop_back();
  }

 private:
  static Expr isPositive(const Expr &count) { return compare(count, Predicate::Gt, 0.0); }

  /// What the region yields for `state`.
  Values takeOne(ValueRange state) {
    mlir::IRMapping copies;
    copies.map(op_.getBody()->getArguments(), state);
    for (Operation &op : op_.getBody()->without_terminator()) dropEffects(b_, b_.clone(op, copies));
    return llvm::map_to_vector(op_.getBody()->back().getOperands(),
                               [&](Value value) { return copies.lookupOrDefault(value); });
  }

  Values advance(ValueRange state, const Expr &rounds) {
    Values initial = state;
    initial.push_back(rounds);
    WhileOp loop = b_.repeat(initial, isPositive(rounds), [&](ValueRange carried) {
      Values next = takeOne(carried.drop_back());
      const Expr left = b_(carried.back()) - 1.0;
      next.back() = left;
      next.push_back(isPositive(left));
      return next;
    });
    return loop.getOutputs().drop_back();
  }

  Builder &b_;
  WhileOp op_;
  ArrayRef<Value> captured_;
};

}  // namespace

void Backward::differentiate(WhileOp op) {
  Block &body = *op.getBody();
  llvm::SetVector<Value> captured;
  mlir::getUsedValuesDefinedAbove(op.getRegion(), captured);
  captured.remove_if([&](Value value) { return !active_.contains(value); });
  const DenseSet<Value> states = findActiveStates(op, op.getNext());
  Values operands;
  Values arguments;
  Values outputs;
  Values gradients;
  for (auto [first, argument, next, last] :
       llvm::zip_equal(op.getInitial(), body.getArguments(), op.getNext(), op.getOutputs())) {
    if (!states.contains(argument)) continue;
    operands.push_back(first);
    arguments.push_back(argument);
    outputs.push_back(next);
    gradients.push_back(of(last));
  }
  llvm::append_range(operands, captured);

  Rounds rounds(b, op, captured.getArrayRef());
  const auto undoOne = [&](ValueRange state, const Expr & /*count*/, ValueRange after) {
    mlir::IRMapping copies;
    copies.map(body.getArguments(), state);
    return differentiateAgain(body, copies, outputs, after, arguments, captured.getArrayRef());
  };
  const auto undoSome = [&](ValueRange state, const Expr &count, ValueRange after) {
    return rounds.undo(state, count, 1.0, after, undoOne);
  };
  const Expr count = rounds.count();
  const Expr stride = b.toIndices(b.sqrt(b.toFloats(count))) + 1.0;
  const Values found = rounds.undo(op.getInitial(), count, stride, gradients, undoSome);
  for (auto [operand, gradient] : llvm::zip_equal(operands, found)) add(operand, gradient);
}

}  // namespace fleet::passes
