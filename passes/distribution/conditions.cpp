#include "passes/distribution/conditions.h"

#include "llvm/ADT/StringSet.h"

namespace fleet::passes {
namespace {

bool isSameEverywhere(const Extent &extent) {
  return !extent.uses(Dim::Batch) && !extent.uses(Dim::BatchOffset) && !extent.usesOpen() &&
         !extent.uses(Dim::Rank);
}

/// Lists the ops that a condition depends on, and then the accesses of its variables in order.
class Description {
 public:
  std::optional<std::string> of(Value condition) {
    if (!describe(condition.getDefiningOp())) return std::nullopt;
    Operation *role = condition.getDefiningOp()->getParentOfType<RoleOp>();
    const auto accesses = [&](Operation *op) {
      const auto var = op->getAttrOfType<mlir::FlatSymbolRefAttr>("var");
      return var && variables_.contains(var.getValue());
    };
    // A write can bring in more variables.
    for (size_t known = 0; std::exchange(known, variables_.size()) < variables_.size();) {
      const auto follow = [&](WriteOp write) {
        return mlir::WalkResult(success(!accesses(write) || describe(write)));
      };
      if (role->walk(follow).wasInterrupted()) return std::nullopt;
    }
    role->walk([&](Operation *op) {
      if (isa<FuncOp>(op)) stream_ << ";";
      if (accesses(op) && numbers_.contains(op)) stream_ << " " << numbers_[op];
    });
    return text_;
  }

 private:
  bool describe(Operation *op) {
    if (op == nullptr) return false;  // The value is an argument of a loop.
    if (numbers_.contains(op)) return true;
    auto extent = dyn_cast<ExtentOp>(op);
    const bool isCommon = extent
                              ? isSameEverywhere(Extent::of(extent.getExtent()))
                              : isa<ConstantOp, ReadOp, WriteOp>(op) || op->hasTrait<Pointwise>();
    if (!isCommon) return false;

    SmallVector<Value> inputs(op->getOperands());
    std::string place;
    for (Operation *inner = op; isa<IfOp>(inner->getParentOp()); inner = inner->getParentOp()) {
      inputs.push_back(inner->getParentOp()->getOperand(0));
      place += std::to_string(inner->getParentRegion()->getRegionNumber());
    }
    if (!llvm::all_of(inputs, [&](Value input) { return describe(input.getDefiningOp()); }))
      return false;
    if (const auto var = op->getAttrOfType<mlir::FlatSymbolRefAttr>("var"))
      variables_.insert(var.getValue());

    stream_ << op->getName() << place;
    if (const Attribute properties = op->getPropertiesAsAttribute()) stream_ << properties;
    for (const Type type : op->getResultTypes()) stream_ << type;
    for (const Value input : inputs) {
      stream_ << " " << numbers_[input.getDefiningOp()] << "#"
              << cast<mlir::OpResult>(input).getResultNumber();
    }
    stream_ << "\n";
    numbers_.try_emplace(op, numbers_.size());
    return true;
  }

  std::string text_;
  llvm::raw_string_ostream stream_{text_};
  DenseMap<Operation *, unsigned> numbers_;
  llvm::StringSet<> variables_;
};

}  // namespace

std::optional<std::string> sharedCondition(Value condition) { return Description().of(condition); }

}  // namespace fleet::passes
