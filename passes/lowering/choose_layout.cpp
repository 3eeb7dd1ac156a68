#include "passes/lowering/layout.h"

namespace fleet::passes {

#define GEN_PASS_DEF_CHOOSELAYOUT
#include "passes/passes.h.inc"

namespace {

SmallVector<int64_t> movedDims(ArrayRef<int64_t> dims) {
  return llvm::map_to_vector<6>(dims, [](int64_t dim) { return kToChannelsFirst[dim]; });
}

class LayoutChoice {
 public:
  void visit(Operation *op) {
    const auto isConverted = [&](Value value) { return channelsLast_.contains(value); };
    const bool follows = llvm::any_of(op->getOperands(), isConverted);
    if (op->hasTrait<Windowed>()) {
      convertWindowed(op);
    } else if (op->hasTrait<Pointwise>() && follows) {
      convert(op, op->getOpOperands(), /*results=*/true);
    } else if (auto reduce = dyn_cast<ReduceOp>(op); reduce && follows) {
      const SmallVector<int64_t> kept = movedDims(otherDims(reduce.getDims(), 4));
      if (!llvm::is_sorted(kept)) return;
      reduce.setDims(otherDims(kept, 4));
      convert(op, op->getOpOperands(), /*results=*/false);
    }
  }

 private:
  void convertWindowed(Operation *op) {
    const auto window = op->getAttrOfType<WindowAttr>("window");
    if (window.getChannelsLast()) return;
    op->setAttr("window",
                WindowAttr::get(op->getContext(), window.getSize(), window.getStrides(),
                                window.getPadding(), window.getDilations(), window.getCeil(),
                                /*channels_last=*/true, window.getGroups()));
    const bool takesFilter = isa<Conv2dOp, Conv2dGradInputOp>(op);
    convert(op, op->getOpOperands().drop_back(takesFilter ? 1 : 0), !isa<Conv2dGradFilterOp>(op));
  }

  /// Changes `op` in place. Its users get transposes, which die if they are converted too.
  void convert(Operation *op, llvm::MutableArrayRef<mlir::OpOperand> images, bool results) {
    Builder b(op);
    for (mlir::OpOperand &operand : images) operand.set(converted(b, operand.get()));
    if (!results) return;
    b.setInsertionPointAfter(op);
    for (Value result : op->getResults()) {
      const SmallVector<mlir::OpOperand *> uses(llvm::make_pointer_range(result.getUses()));
      result.setType(permuted(result.getType(), kToChannelsLast));
      const Value original = transposed(b, result, kToChannelsFirst);
      for (mlir::OpOperand *use : uses) use->set(original);
      if (original != result) channelsLast_[original] = result;
    }
  }

  Value converted(Builder &b, Value x) {
    if (typeOf(x).getRank() == 0) return x;
    if (const Value known = channelsLast_.lookup(x)) return known;
    const RankedTensorType type = permuted(x.getType(), kToChannelsLast);
    if (auto constant = x.getDefiningOp<ConstantOp>()) return b.constant(constant.getValue(), type);
    if (auto expand = x.getDefiningOp<ExpandOp>()) {
      const SmallVector<int64_t> dims = movedDims(expand.getDims());
      if (llvm::is_sorted(dims)) return b.apply<ExpandOp>(type, expand.getInput(), dims);
    }
    return transposed(b, x, kToChannelsLast);
  }

  DenseMap<Value, Value> channelsLast_;
};

struct ChooseLayout : impl::ChooseLayoutBase<ChooseLayout> {
  void runOnOperation() override {
    SmallVector<Operation *> ops;
    getOperation().walk<mlir::WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
    LayoutChoice choice;
    for (Operation *op : ops) choice.visit(op);
    eraseDeadOps(getOperation());
  }
};

}  // namespace
}  // namespace fleet::passes
