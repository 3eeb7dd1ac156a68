#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/passes.h"

namespace fleet::passes {

#define GEN_PASS_DEF_CHOOSELAYOUT
#include "passes/passes.h.inc"

namespace {

// Each order also says where the other one moves a dimension.
constexpr std::array<int64_t, 4> kToChannelsLast = {0, 2, 3, 1};
constexpr std::array<int64_t, 4> kToChannelsFirst = {0, 3, 1, 2};

RankedTensorType permuted(Type type, ArrayRef<int64_t> order) {
  const Extents shape = shapeOf(type);
  return tensorType(mlir::applyPermutation(ArrayRef(shape), order),
                    mlir::getElementTypeOrSelf(type));
}

/// A transpose, or a free reshape if only dimensions of size 1 change places.
Value transposed(Builder &b, Value x, ArrayRef<int64_t> order) {
  const Extents shape = shapeOf(x);
  const auto moved = llvm::filter_to_vector(order, [&](int64_t dim) { return shape[dim] != 1; });
  if (llvm::is_sorted(moved)) return b.reshape(x, shapeOf(permuted(x.getType(), order)));
  return b.transpose(x, order);
}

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
    op->setAttr("window", WindowAttr::get(op->getContext(), window.getSize(), window.getStrides(),
                                          window.getPadding(), window.getDilations(),
                                          window.getCeil(), /*channels_last=*/true));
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
