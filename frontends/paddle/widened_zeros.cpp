#include "frontends/paddle/widened_zeros.h"

#include "frontends/paddle/node.h"

namespace fleet::paddle {
namespace {

constexpr llvm::StringLiteral kWidenedAttr = "widened";

/// Follows the values that would be single numbers in Paddle.
class SingleNumbers {
 public:
  void add(Value value, bool isZero) {
    const auto [entry, isNew] = isZero_.try_emplace(value, isZero);
    if (isNew || (entry->second && !isZero)) waiting_.push_back(value);
    entry->second &= isZero;
  }

  /// Whether one of them is joined to others, or is summed and may be other than zero.
  bool areCounted() {
    while (!waiting_.empty()) {
      const Value value = waiting_.pop_back_val();
      for (mlir::OpOperand &use : value.getUses()) {
        auto reduce = dyn_cast<ReduceOp>(use.getOwner());
        if (isa<ConcatOp>(use.getOwner()) ||
            (reduce && reduce.getKind() == Reduction::Sum && !isZero_.at(value)))
          return true;
        follow(use, isZero_.at(value));
      }
    }
    return false;
  }

 private:
  void follow(mlir::OpOperand &use, bool isZero) {
    Operation *op = use.getOwner();
    Operation *owner = isa<YieldOp>(op) ? op->getParentOp() : op;
    const unsigned number = use.getOperandNumber();
    if ((isa<YieldOp, WhileOp>(op)) && number < owner->getNumResults()) {
      add(owner->getResult(number), isZero);
      if (auto loop = dyn_cast<WhileOp>(owner)) add(loop.getBody()->getArgument(number), isZero);
    } else if (isa<ReshapeOp, AssumeOp, CastOp, SelectOp>(op)) {
      add(op->getResult(0), isZero);
    } else if (op->hasTrait<Pointwise>() &&
               llvm::all_of(op->getOperands(), [&](Value operand) { return isSingle(operand); })) {
      add(op->getResult(0), isZero && (isa<MulOp>(op) || (isa<DivOp>(op) && number == 0)));
    }
  }

  [[nodiscard]] bool isSingle(Value value) const {
    if (auto expand = value.getDefiningOp<ExpandOp>()) return isSingle(expand.getInput());
    return isZero_.contains(value) || value.getDefiningOp<ConstantOp>() ||
           product(shapeOf(value)) == 1;
  }

  DenseMap<Value, bool> isZero_;
  SmallVector<Value> waiting_;
};

}  // namespace

void markWidenedZero(Value zeros) {
  zeros.getDefiningOp()->setAttr(kWidenedAttr, mlir::UnitAttr::get(zeros.getContext()));
}

void checkWidenedZeros(mlir::Block &block, const std::string &file) {
  SingleNumbers numbers;
  block.walk([&](Operation *op) {
    if (op->removeAttr(kWidenedAttr)) numbers.add(op->getResult(0), /*isZero=*/true);
  });
  if (!numbers.areCounted()) return;
  throw CompileError(file +
                     ": a branch or a loop gives either a single 0 or a larger tensor, whose "
                     "elements the model then counts; export it with zeros of the larger shape");
}

}  // namespace fleet::paddle
