#include "passes/plan/conditions.h"

#include "llvm/ADT/StringSet.h"
#include "passes/plan/buffers.h"

namespace fleet::passes {
namespace {

class ConditionList {
 public:
  void visit(Operation *op) {
    for (const Type type : op->getResultTypes()) {
      if (!types_.insert(type).second) continue;
      for (const Extent &size : shapeOf(denseType(type))) {
        const bool countsSamples = size.uses(Dim::Batch) || size.uses(Dim::GlobalBatch);
        require(op, size, countsSamples ? 0 : 1);
      }
    }
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](AssumeOp assume) {
          for (const auto [from, to] : llvm::zip(shapeOf(assume.getInput()), shapeOf(assume)))
            require(op, from, to, /*equals=*/true);
        })
        .Case([&](SliceOp slice) {
          require(op, slice.getFrom(), 0);
          require(op, shapeOf(slice.getInput())[slice.getDim()], slice.getTo());
        })
        .Case([&](InsertOp insert) {
          const Extent begin = Extent::of(insert.getBegin());
          require(op, begin, 0);
          require(op, shapeOf(insert)[insert.getDim()],
                  begin + shapeOf(insert.getPart())[insert.getDim()]);
        })
        .Case([&](SortOp sort) {
          require(op, shapeOf(sort.getInput()).back(), shapeOf(sort).back());
        });
  }

  std::vector<plan::Condition> conditions;

 private:
  void require(Operation *op, const Extent &size, const Extent &bound, bool equals = false) {
    if (equals ? size == bound : (size - bound).isAtLeast(0)) return;
    const std::string spelled = size.str() + (equals ? " = " : " >= ") + bound.str();
    if (!known_.insert(spelled).second) return;
    plan::Condition &condition = conditions.emplace_back();
    *condition.mutable_size() = toPlan(size);
    *condition.mutable_bound() = toPlan(bound);
    condition.set_equals(equals);
    condition.set_spelled(spelled);
    condition.set_source(sourceOf(op));
  }

  DenseSet<Type> types_;
  llvm::StringSet<> known_;
};

}  // namespace

std::string sourceOf(Operation *op) {
  const auto line = op->getLoc()->findInstanceOf<mlir::FileLineColLoc>();
  return line ? (line.getFilename().getValue() + ":" + llvm::Twine(line.getLine())).str() : "";
}

std::vector<plan::Condition> conditionsOf(FuncOp function) {
  ConditionList list;
  function.walk<mlir::WalkOrder::PreOrder>([&](Operation *op) { list.visit(op); });
  return std::move(list.conditions);
}

}  // namespace fleet::passes
